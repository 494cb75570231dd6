// Kernels for test_memory.py, which declares the structs.

__device__ size_t me() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ unsigned mix(unsigned x) {
    x = (x ^ x >> 16) * 0x7feb352du;
    x = (x ^ x >> 15) * 0x846ca68bu;
    return x ^ x >> 16;
}

__device__ Agent born(unsigned id) {
    Agent agent{};
    agent.id = id;
    for (unsigned k = 0; k < 3 + id % 40; ++k) agent.name += char('a' + k % 26);
    return agent;
}

__global__ void populate(World& world) {
    if (me() < world.agents.size()) world.agents[me()] = born(mix(me()));
}

// One agent in 50 dies in each step, and another takes its place.
__global__ void live(World& world, unsigned step) {
    if (me() >= world.agents.size()) return;
    Agent& agent = world.agents[me()];
    const unsigned luck = mix(agent.id + step);
    if (luck % 50 == 0) {
        world.next.push(born(luck));
        return;
    }
    agent.history.push_back(step);
    if (luck % 11 == 0) {
        agent.items.emplace_back();
        for (unsigned k = 0; k < luck % 30; ++k) agent.items.back() += 'x';
    }
    if (luck % 23 == 0 && !agent.items.empty()) agent.items.erase(agent.items.begin());
    world.next.push(cunest::move(agent));
}

// A new block for each step, as a population whose size changes needs.
__global__ void renew(World& world, size_t count) {
    world.agents = cunest::vector<Agent>();
    world.agents.resize(count);
}

__global__ void move_back(World& world) {
    if (me() < world.agents.size()) world.agents[me()] = cunest::move(world.next[me()]);
}

__global__ void end_step(World& world) { world.next.clear(); }
