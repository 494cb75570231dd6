// The C++ form of examples/muon_pairs.py.

struct Momentum {
    double x, y, z, energy;
};

__device__ Momentum momentum_of(Muon muon, const Calibration& calibration) {
    size_t bin = 0;
    for (float edge : calibration.edges) bin += edge < fabsf(muon.eta);
    double pt = double(muon.pt) * calibration.scales[bin], z = pt * sinh(double(muon.eta));
    double energy = sqrt(pt * pt + z * z + double(muon.mass) * muon.mass);
    return {pt * cos(double(muon.phi)), pt * sin(double(muon.phi)), z, energy};
}

__device__ float mass_of_pair(Momentum a, Momentum b) {
    double x = a.x + b.x, y = a.y + b.y, z = a.z + b.z, energy = a.energy + b.energy;
    return sqrt(fmax(0.0, energy * energy - x * x - y * y - z * z));
}

__global__ void pair_masses(cunest::rows<float>& masses,
                            const cunest::vector<cunest::vector<Muon>>& events,
                            const Calibration& calibration) {
    size_t e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e >= events.size()) return;
    auto row = masses.writer(e);
    const Muon* end = events[e].end();
    for (const Muon* a = events[e].begin(); a < end; ++a)
        for (const Muon* b = a + 1; b < end; ++b)
            if (a->charge != b->charge)
                row.push_back(
                    mass_of_pair(momentum_of(*a, calibration), momentum_of(*b, calibration)));
}
