/* The MAC lane's arithmetic as a plain scalar loop: the yardstick for the simulator's speed. */
#include <stdint.h>

/* Sum `steps` products of fp16 pairs for each of `lanes` lanes, in Q16.16. */
void mac_loop(const uint16_t *x, const uint16_t *w, int64_t *sums, int steps, int lanes) {
    for (int step = 0; step < steps; step++) {
        for (int lane = 0; lane < lanes; lane++) {
            uint16_t a = x[step * lanes + lane], b = w[step * lanes + lane];
            int ea = a >> 10 & 31, eb = b >> 10 & 31;
            int64_t product = ((a & 1023) | (ea ? 1024 : 0)) * ((b & 1023) | (eb ? 1024 : 0));
            int exponents = (ea ? ea : 1) + (eb ? eb : 1);
            int64_t halves = exponents < 14 ? 0 : product << 29 >> (62 - exponents);
            int64_t term = (halves + 1) >> 1;
            if (sums[lane] >= INT32_MIN && sums[lane] <= INT32_MAX)
                sums[lane] += (a ^ b) >> 15 ? -term : term;
        }
    }
}
