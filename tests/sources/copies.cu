__device__ void spoil(Agent& agent) {
    agent.name = "spoilt";
    agent.pair[1].key += "!";
    agent.inventory[0].key.clear();
    agent.grid.fill(-1);
    agent.seen.clear();
}

// Each way of copying the first agent. The last of them is then changed.
__global__ void copy_agents(cunest::vector<Agent>& agents, cunest::vector<Agent>& elsewhere) {
    agents.push_back(cunest::clone(agents[0]));
    agents.push_back(agents[0]);
    agents.insert(agents.begin(), agents[1]);
    agents.resize(5, agents[0]);
    elsewhere.assign(agents);
    agents[1].inventory.assign(agents[0].inventory);
    agents = cunest::clone(agents);
    spoil(agents[4]);
}

__global__ void lift(Tree& tree) { tree.children.assign(tree.children[0].children); }

__global__ void graft(Tree& tree) { tree.children[1].children.assign(tree.children); }

__global__ void nest_pile(Pile& pile) { pile.piles.push(pile); }

__global__ void lift_pile(Pile& pile) { pile.piles.assign(pile.piles[0].piles); }

__global__ void copy_too_much(cunest::vector<Entry>& small, const cunest::vector<Entry>& large,
                              int* facts) {
    facts[0] = small.assign(large);
    const Entry entry = cunest::clone(large[0]);
    facts[1] = entry.key.size();
    facts[2] = entry.count;
}

struct Own {
    cunest::string key;
    Own() = default;
    __device__ Own(const Own& other) : key(cunest::clone(other.key)) {}
};

__global__ void copy_own(cunest::string& text) {
    cunest::vector<Own> first(1), second;
    first[0].key.assign(text);
    second.assign(first);
    first[0].key.clear();
    text += second[0].key;
}
