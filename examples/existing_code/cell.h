// A header from a host program, as it stands.
#pragma once

#include <vector>

struct Cell {
    float heat;
    float next_heat;
    int degree;
    Cell** neighbours;

    void connect(const std::vector<Cell*>& cells) {
        degree = static_cast<int>(cells.size());
        neighbours = new Cell*[cells.size()];
        for (int i = 0; i < degree; ++i) neighbours[i] = cells[i];
    }

    std::vector<float> neighbour_heats() const {
        std::vector<float> heats;
        for (int i = 0; i < degree; ++i) heats.push_back(neighbours[i]->heat);
        return heats;
    }
};
