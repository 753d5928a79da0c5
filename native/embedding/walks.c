/* Draws node2vec's walks (Grover and Leskovec, 2016) by rejection sampling (Yang et al., 2019).
 *
 * From `here`, having come from `last`, an edge counts its weight times 1 / p if it leads back,
 * 1 if it leads to a node that `last` leads to, and 1 / q otherwise. A table for each such pair
 * would grow with the square of a hub's degree. So an edge is drawn by its weight alone, and kept
 * with a chance in proportion to the rest. */
#include "kernels.h"
#include "random.h"

enum { MOST_TRIES = 64 };

/* Returns the edge from one node to another, or -1. */
static int64_t find_edge(const Graph *graph, int32_t from, int32_t to) {
    int64_t low = graph->offsets[from], size = graph->offsets[from + 1] - low;
    for (; size > 1; size -= size / 2) low += graph->targets[low + size / 2] <= to ? size / 2 : 0;
    return size && graph->targets[low] == to ? low : -1;
}

/* Returns the fraction of its node's total weight that an edge has. */
static double share_of(const Graph *graph, int32_t from, int64_t edge) {
    if (graph->sums) return graph->sums[edge + 1] - graph->sums[edge];
    return 1.0 / (double)(graph->offsets[from + 1] - graph->offsets[from]);
}

static int32_t draw_target(const Graph *graph, int32_t from, Rng *rng) {
    int64_t low = graph->offsets[from], size = graph->offsets[from + 1] - low;
    if (!graph->sums) return graph->targets[low + (int64_t)rng_below(rng, (uint64_t)size)];
    const double drawn = graph->sums[low] + rng_uniform(rng);
    for (; size > 1; size -= size / 2) low += graph->sums[low + size / 2] <= drawn ? size / 2 : 0;
    return graph->targets[low];
}

/* Samples the next node exactly, for when rejection would refuse nearly every draw. */
static int32_t exact_step(const Graph *graph, int32_t last, int32_t here, double back,
                          double away, Rng *rng) {
    int32_t chosen = last;
    double total = 0;
    for (int64_t edge = graph->offsets[here]; edge < graph->offsets[here + 1]; edge++) {
        int32_t next = graph->targets[edge];
        double bias = next == last ? back : find_edge(graph, last, next) >= 0 ? 1 : away;
        double weight = bias * share_of(graph, here, edge);
        total += weight;
        if (rng_uniform(rng) * total < weight) chosen = next;
    }
    return chosen;
}

static int32_t biased_step(const Graph *graph, int32_t last, int32_t here, double back, double away,
                           Rng *rng) {
    const double top = away > 1 ? away : 1, bottom = away > 1 ? 1 : away;
    /* The way back is one edge, so its weight above the others' maximum is drawn separately. */
    const int64_t edge_back = back > top ? find_edge(graph, here, last) : -1;
    const double excess = edge_back < 0 ? 0 : (back - top) * share_of(graph, here, edge_back);
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        const double height = rng_uniform(rng) * (top + excess);
        if (height >= top) return last;
        const int32_t next = draw_target(graph, here, rng);
        if (next == last
                ? height < back
                : height < bottom || height < (find_edge(graph, last, next) >= 0 ? 1 : away))
            return next;
    }
    return exact_step(graph, last, here, back, away, rng);
}

int64_t walk_graph(int32_t *tokens, const Graph *graph, const int32_t *starts, int64_t count,
                   int32_t length, double p, double q, uint64_t seed, int64_t first) {
    int64_t size = 0;
    for (int64_t walk = 0; walk < count; walk++) {
        Rng rng = rng_keyed(seed, 2, (uint64_t)(first + walk));
        int32_t last = -1, here = tokens[size++] = starts[walk];
        for (int32_t n = 1; n < length && graph->offsets[here + 1] > graph->offsets[here]; n++) {
            int32_t next = last < 0 ? draw_target(graph, here, &rng)
                                    : biased_step(graph, last, here, 1 / p, 1 / q, &rng);
            last = here, here = tokens[size++] = next;
        }
        tokens[size++] = LINE_END;
    }
    return size;
}
