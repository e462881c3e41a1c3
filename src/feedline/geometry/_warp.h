/* Linear sampling of 8-bit RGB through any affine map, within a window of the source. */
#include <math.h>
#include <stdint.h>

static inline int64_t within(int64_t index, int64_t length) {
    return index < 0 ? 0 : index < length ? index : length - 1;
}

/* Narrow [*from, *to) to the x for which slope * x + offset lies from `low` to `high`. */
static void narrow(double *from, double *to, double slope, double offset, double low, double high) {
    if (slope == 0) slope = 1e-12;
    double one = (low - offset) / slope, other = (high - offset) / slope;
    *from = fmax(*from, fmin(one, other)), *to = fmin(*to, fmax(one, other));
}

/* Source positions, with pixel centres on whole numbers and 32 bits of fraction. */
typedef struct { int64_t x, y, dx, dy; } Walk;

static void sample_one(uint8_t *out, const Py_buffer *source, const Walk *walk) {
    int right = (int)(walk->x >> 25 & 127), lower = (int)(walk->y >> 25 & 127);
    const uint8_t *corners[4];
    for (int k = 0; k < 4; k++)
        corners[k] = (const uint8_t *)source->buf + 3 * within((walk->x >> 32) + k % 2, source->shape[1]) +
                     source->strides[0] * within((walk->y >> 32) + k / 2, source->shape[0]);
    for (int c = 0; c < 3; c++) {
        int top = corners[0][c] * (128 - right) + corners[1][c] * right;
        int bottom = corners[2][c] * (128 - right) + corners[3][c] * right;
        out[c] = (uint8_t)((top + (((bottom - top) * lower + 64) >> 7) + 64) >> 7);
    }
}

#ifdef AVX2
/* Whether 8 bytes can be read at the position, and in the row below. */
static inline int is_inside(const Py_buffer *source, int64_t x, int64_t y) {
    return x >= 0 && x >> 32 < source->shape[1] - 2 && y >= 0 && y >> 32 < source->shape[0] - 1;
}

AVX2 INLINE __m256i load_four(const uint8_t *const *at, Py_ssize_t offset) {
    __m128 halves[2];
    for (int k = 0; k < 2; k++)
        halves[k] = _mm_loadh_pi(_mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)(at[2 * k] + offset))),
                                 (const __m64 *)(at[2 * k + 1] + offset));
    return _mm256_castps_si256(_mm256_set_m128(halves[1], halves[0]));
}

/* As sample_one, four at a time, while they are away from the source's edges. Gives how many. */
AVX2 static int sample_many(uint8_t *out, const Py_buffer *source, const Walk *walk, int count) {
    const __m256i pair = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 3, 1, 4, 2, 5, -1, -1, 8, 11, 9, 12, 10, 13, -1, -1));
    const __m256i fraction = _mm256_broadcastsi128_si256(_mm_setr_epi8(3, -1, 3, -1, 3, -1, -1, -1, 11, -1, 11, -1, 11, -1, -1, -1));
    const __m128i pack = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    const __m256i centre = _mm256_set1_epi8(-128); /* the multiply-add wants signed pixels */
    const Py_buffer from = *source;
    const Py_ssize_t stride = from.strides[0];
    int64_t x = walk->x, y = walk->y, dx = walk->dx, dy = walk->dy;
    int most = is_inside(&from, x, y) ? (count - 2) / 4 * 4 : 0; /* a store spills into two more */
    while (most > 0 && !is_inside(&from, x + (most - 1) * dx, y + (most - 1) * dy)) most -= 4;
    if (most <= 0) return 0; /* and four long steps from outside could overflow */
    __m256i xs = _mm256_setr_epi64x(x, x + dx, x + 2 * dx, x + 3 * dx), four_dx = _mm256_set1_epi64x(4 * dx);
    __m256i ys = _mm256_setr_epi64x(y, y + dy, y + 2 * dy, y + 3 * dy), four_dy = _mm256_set1_epi64x(4 * dy);
    for (int done = 0; done < most; done += 4, out += 12) {
        const uint8_t *at[4];
        for (int k = 0; k < 4; k++, x += dx, y += dy) at[k] = (const uint8_t *)from.buf + (y >> 32) * stride + 3 * (x >> 32);
        __m256i right = _mm256_srli_epi16(_mm256_shuffle_epi8(xs, fraction), 1);
        __m256i lower = _mm256_slli_epi16(_mm256_srli_epi16(_mm256_shuffle_epi8(ys, fraction), 1), 8);
        __m256i weights = _mm256_or_si256(_mm256_slli_epi16(right, 8), _mm256_sub_epi16(_mm256_set1_epi16(128), right));
        __m256i top = _mm256_maddubs_epi16(weights, _mm256_xor_si256(_mm256_shuffle_epi8(load_four(at, 0), pair), centre));
        __m256i bottom = _mm256_maddubs_epi16(weights, _mm256_xor_si256(_mm256_shuffle_epi8(load_four(at, stride), pair), centre));
        __m256i blend = _mm256_add_epi16(top, _mm256_mulhrs_epi16(_mm256_sub_epi16(bottom, top), lower));
        blend = _mm256_srli_epi16(_mm256_add_epi16(blend, _mm256_set1_epi16(128 * 128 + 64)), 7);
        __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(blend), _mm256_extracti128_si256(blend, 1));
        _mm_storeu_si128((__m128i *)out, _mm_shuffle_epi8(bytes, pack));
        xs = _mm256_add_epi64(xs, four_dx), ys = _mm256_add_epi64(ys, four_dy);
    }
    return most;
}

enum { MOST_ROWS = 6 };

/* How many source rows eight pixels in a row may begin in; 0 if they lie too far apart for below. */
static int rows_of_eight(double dx, double dy) {
    return has_avx512() && 7 * fabs(dx) < 18 && 7 * fabs(dy) < MOST_ROWS - 1 ? (int)(7 * fabs(dy) + 1e-6) + 2 : 0;
}

/* As sample_many, eight at a time. They are picked out of 64 bytes of each of a few source rows. */
AVX512 INLINE int sample_eights(uint8_t *out, const Py_buffer *source, const Walk *walk, int count, int rows) {
    const __m512i thirds = _mm512_set1_epi64(0x050204010300), lanes = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
    const __m512i fraction = _mm512_set4_epi64(0x80800b800b800b, 0x80800380038003, 0x80800b800b800b, 0x80800380038003);
    const __m512i whole = _mm512_set4_epi64(0x0c0c0c0c0c0c0c0c, 0x0404040404040404, 0x0c0c0c0c0c0c0c0c, 0x0404040404040404);
    const __m512i pack = _mm512_setr_epi64(0x12100c0a08040200, 0x282422201c1a1814, 0x3c3a383432302c2a, 0, 0, 0, 0, 0);
    const Py_buffer from = *source;
    const Py_ssize_t stride = from.strides[0], bytes = 3 * from.shape[1], last_row = from.shape[0] - 1;
    int64_t x = walk->x, y = walk->y, dx = walk->dx, dy = walk->dy;
    int most = is_inside(&from, x, y) ? count : 0;
    while (most > 0 && !is_inside(&from, x + (most - 1) * dx, y + (most - 1) * dy)) most--;
    __m512i xs = _mm512_add_epi64(_mm512_set1_epi64(x), _mm512_mullox_epi64(lanes, _mm512_set1_epi64(dx)));
    __m512i ys = _mm512_add_epi64(_mm512_set1_epi64(y), _mm512_mullox_epi64(lanes, _mm512_set1_epi64(dy)));
    x += dx < 0 ? 7 * dx : 0, y += dy < 0 ? 7 * dy : 0; /* the least of the eight */
    for (int left = most; left > 0; left -= 8, out += 24, x += 8 * dx, y += 8 * dy) {
        int64_t column = x < 0 ? 0 : x >> 32, row = y < 0 ? 0 : y >> 32, room = bytes - 3 * column;
        __m512i columns = _mm512_sub_epi8(_mm512_shuffle_epi8(xs, whole), _mm512_set1_epi8((char)column));
        __m512i picks = _mm512_add_epi8(_mm512_add_epi8(columns, thirds), _mm512_add_epi8(columns, columns));
        __m512i downs = _mm512_sub_epi8(_mm512_shuffle_epi8(ys, whole), _mm512_set1_epi8((char)row));
        __mmask64 readable = room < 64 ? (1ULL << room) - 1 : ~0ULL;
        const uint8_t *at = (const uint8_t *)from.buf + row * stride + 3 * column;
        __m512i upper = _mm512_permutexvar_epi8(picks, _mm512_maskz_loadu_epi8(readable, at)), top = upper, bottom = upper;
        for (int k = 0; k < rows; k++) {
            at += row + k < last_row ? stride : 0;
            __mmask64 here = _mm512_cmpeq_epi8_mask(downs, _mm512_set1_epi8((char)k));
            top = _mm512_mask_mov_epi8(top, here, upper);
            upper = _mm512_permutexvar_epi8(picks, _mm512_maskz_loadu_epi8(readable, at));
            bottom = _mm512_mask_mov_epi8(bottom, here, upper);
        }
        __builtin_prefetch((const void *)((uintptr_t)at + 2 * (uintptr_t)stride)); /* for a later output row */
        __m512i right = _mm512_srli_epi16(_mm512_shuffle_epi8(xs, fraction), 1);
        __m512i lower = _mm512_slli_epi16(_mm512_srli_epi16(_mm512_shuffle_epi8(ys, fraction), 1), 8);
        __m512i weights = _mm512_or_si512(_mm512_slli_epi16(right, 8), _mm512_sub_epi16(_mm512_set1_epi16(128), right));
        top = _mm512_maddubs_epi16(weights, _mm512_xor_si512(top, _mm512_set1_epi8(-128)));
        bottom = _mm512_maddubs_epi16(weights, _mm512_xor_si512(bottom, _mm512_set1_epi8(-128)));
        __m512i blend = _mm512_add_epi16(top, _mm512_mulhrs_epi16(_mm512_sub_epi16(bottom, top), lower));
        blend = _mm512_srli_epi16(_mm512_add_epi16(blend, _mm512_set1_epi16(128 * 128 + 64)), 7);
        _mm512_mask_storeu_epi8(out, (1ULL << (left < 8 ? 3 * left : 24)) - 1, _mm512_permutexvar_epi8(pack, blend));
        xs = _mm512_add_epi64(xs, _mm512_set1_epi64(8 * dx)), ys = _mm512_add_epi64(ys, _mm512_set1_epi64(8 * dy));
    }
    return most;
}

AVX512 static int sample_near(uint8_t *out, const Py_buffer *source, const Walk *walk, int count, int rows) {
    switch (rows) { /* a constant lets the compiler unroll the common cases */
    case 2: return sample_eights(out, source, walk, count, 2);
    case 3: return sample_eights(out, source, walk, count, 3);
    default: return sample_eights(out, source, walk, count, rows);
    }
}
#endif

/* `map` is (a, b, c, d, e, f) from the target to the source, the window (x0, y0, x1, y1), and
 * what may be used: 1 for AVX2, and 2 for AVX-512 too. */
static int warp_into(const Py_buffer *source, const Py_buffer *target, const double *map) {
    const double ONE = 4294967296.0, ROUND = 0.5 / 128 - 0.5; /* to centres, and to 1/128 */
#ifdef AVX2
    int rows = map[10] > 1 ? rows_of_eight(map[0], map[3]) : 0;
#endif
    for (Py_ssize_t row = 0; row < target->shape[0]; row++) {
        double across = map[1] * (row + 0.5) + map[2], down = map[4] * (row + 0.5) + map[5];
        double from = 0, to = (double)target->shape[1];
        narrow(&from, &to, map[0], across, map[6], map[8]);
        narrow(&from, &to, map[3], down, map[7], map[9]);
        if (from >= to) continue;
        int first = (int)(from + 0.5), count = (int)(to + 0.5) - first;
        uint8_t *out = (uint8_t *)target->buf + row * target->strides[0] + 3 * first;
        Walk walk = {(int64_t)((map[0] * (first + 0.5) + across + ROUND) * ONE),
                     (int64_t)((map[3] * (first + 0.5) + down + ROUND) * ONE),
                     (int64_t)(map[0] * ONE), (int64_t)(map[3] * ONE)};
        while (count > 0) {
            int done = 0;
#ifdef AVX2
            if (rows) done = sample_near(out, source, &walk, count, rows);
            else if (map[10] && __builtin_cpu_supports("avx2")) done = sample_many(out, source, &walk, count);
#endif
            if (!done) sample_one(out, source, &walk), done = 1;
            count -= done, out += 3 * done, walk.x += done * walk.dx, walk.y += done * walk.dy;
        }
    }
    return 1;
}
