/* The layout of a node's weights, which packing and searching share. */
#include <string.h>

/* Returns the slot at which the probing for a feature starts. */
static inline int32_t first_slot(int32_t feature, int32_t slot_count) {
    return (int32_t)((uint64_t)((uint32_t)feature * 0x9e3779b1u) * (uint32_t)slot_count >> 32);
}

/* The lowest byte is worth at most 1 part in 32,768 of the weight, so it need not be removed. */
static inline int32_t child_of(float weight) {
    uint32_t bits;
    memcpy(&bits, &weight, sizeof bits);
    return bits & 0xff;
}

static inline float with_child(float weight, int32_t child) {
    uint32_t bits;
    memcpy(&bits, &weight, sizeof bits);
    bits = (bits & ~0xffu) | (uint32_t)child;
    memcpy(&weight, &bits, sizeof bits);
    return weight;
}
