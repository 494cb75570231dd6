using cunest::string;
using cunest::vector;

__global__ void braces(Braced& out, int n) {
    vector<int> three{1, 2, n}, assigned, replaced(9, 9);
    assigned = {n, 7};
    replaced.assign({n, 7});
    out.rows.push_back(vector<int>{3, 7});
    out.rows.push_back(vector<int>(3, 7));
    out.rows.push_back(vector<int>{n});
    out.rows.push_back(vector<int>(n));
    out.rows.push_back(vector<int>{});
    out.rows.push_back(cunest::move(three));
    out.rows.push_back(cunest::move(assigned));
    out.rows.push_back(cunest::move(replaced));
    out.rows.push_back({2, 5});
    out.rows.emplace_back(2, 5);

    out.nested = {{3, 7}, {}, {n}};
    out.reals = {2, 0.5f};
    out.words = {"ab", string{"abc", 2}, string{'x', 'y'}, string{}};
    out.numbers = {3, 7, n};
    out.names = {"only"};
}
