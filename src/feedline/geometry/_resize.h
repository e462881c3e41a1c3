/* Upright antialiased resampling of 8-bit RGB, with the triangle filter of Pillow's "bilinear".
 *
 * Each output row is blended from source rows into a scratch row, which stays in the first-level
 * cache, and is then filtered along x. The AVX2 and plain loops do the same integer arithmetic.
 */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { ROW_BITS = 15, COLUMN_BITS = 14 }; /* the weights of one output sum to 1 << bits */

/* For each of `count` outputs: `used` weights, out of room for `taps`, from source index `first`. */
typedef struct {
    int count, taps, low, high; /* source indices [low, high) are read */
    int *first, *used;
    uint16_t *weights;
} Filter;

static void filter_free(Filter *f) { free(f->first), free(f->used), free(f->weights); }

/* Output i is centred on source position start + (i + 0.5) * step; step < 0 mirrors. */
static int filter_make(Filter *f, int count, int length, double start, double step, int bits) {
    double radius = fabs(step) > 1 ? fabs(step) : 1;
    f->count = count, f->low = length, f->high = 0;
    f->taps = (int)fmin(ceil(2 * radius), length);
    f->taps += f->taps & 1;
    f->first = malloc(count * sizeof(int));
    f->used = malloc(count * sizeof(int));
    f->weights = calloc((size_t)count * f->taps, sizeof(uint16_t));
    if (!f->first || !f->used || !f->weights) return 0;
    for (int i = 0; i < count; i++) {
        double centre = start + (i + 0.5) * step - 0.5, total = 0, running = 0;
        centre = centre > -0.5 ? centre < length - 0.5 ? centre : length - 0.5 : -0.5;
        int low = centre < radius ? 0 : (int)(centre - radius) + 1;
        int high = centre + radius >= length ? length : (int)(centre + radius) + 1;
        if (high - low > f->taps) high = low + f->taps;
        for (int k = low; k < high; k++) total += radius - fabs(k - centre);
        /* Rounding the running sum makes the weights add up exactly. */
        double scale = (1 << bits) / total;
        for (int k = low, given = 0; k < high; k++) {
            running += radius - fabs(k - centre);
            int due = (int)(running * scale + 0.5);
            f->weights[(size_t)i * f->taps + k - low] = (uint16_t)(due - given);
            given = due;
        }
        f->first[i] = low, f->used[i] = high - low;
        if (low < f->low) f->low = low;
        if (high > f->high) f->high = high;
    }
    return 1;
}

static void blend_rows(uint8_t *out, uint16_t *sums, const uint8_t *in, Py_ssize_t stride, int bytes,
                       const uint16_t *weights, int taps) {
    for (int x = 0; x < bytes; x++) sums[x] = (uint16_t)(64 + taps / 2);
    for (int k = 0; k < taps; k++, in += stride)
        for (int x = 0; x < bytes; x++) sums[x] += (uint16_t)((uint32_t)in[x] * weights[k] >> 8);
    for (int x = 0; x < bytes; x++) out[x] = sums[x] >> 7 > 255 ? 255 : (uint8_t)(sums[x] >> 7);
}

static void filter_row(uint8_t *out, const uint8_t *row, const Filter *f, int from) {
    for (int i = from; i < f->count; i++) {
        const uint8_t *in = row + f->first[i];
        const uint16_t *weights = f->weights + (size_t)i * f->taps;
        int r = 1 << (COLUMN_BITS - 1), g = r, b = r;
        for (int k = 0; k < f->used[i]; k++, in += 3)
            r += in[0] * weights[k], g += in[1] * weights[k], b += in[2] * weights[k];
        out[3 * i] = (uint8_t)(r >> COLUMN_BITS);
        out[3 * i + 1] = (uint8_t)(g >> COLUMN_BITS);
        out[3 * i + 2] = (uint8_t)(b >> COLUMN_BITS);
    }
}

#ifdef AVX2
/* Needs bytes >= 32: the last block overlaps the one before instead of reading past the row. */
AVX2 INLINE void blend_blocks(uint8_t *restrict out, const uint8_t *in, Py_ssize_t stride, int bytes,
                              const uint16_t *restrict weights, int taps, Py_ssize_t ahead) {
    const __m256i zero = _mm256_setzero_si256(), half = _mm256_set1_epi16((short)(64 + taps / 2));
    for (int next = 0; next < bytes; next += 32) {
        int x = next + 32 > bytes ? bytes - 32 : next;
        __m256i low = half, high = half;
        for (int k = 0; k < taps; k++) {
            const uint8_t *at = in + k * stride + x;
            __m256i weight = _mm256_set1_epi16((short)weights[k]);
            __m256i pixels = _mm256_loadu_si256((const __m256i *)at);
            if (2 * k + 1 >= taps) _mm_prefetch((const char *)at + ahead, _MM_HINT_T0);
            low = _mm256_add_epi16(low, _mm256_mulhi_epu16(_mm256_unpacklo_epi8(zero, pixels), weight));
            high = _mm256_add_epi16(high, _mm256_mulhi_epu16(_mm256_unpackhi_epi8(zero, pixels), weight));
        }
        _mm256_storeu_si256((__m256i *)(out + x),
                            _mm256_packus_epi16(_mm256_srli_epi16(low, 7), _mm256_srli_epi16(high, 7)));
    }
}

AVX2 static void blend_rows_avx2(uint8_t *out, const uint8_t *in, Py_ssize_t stride, int bytes,
                                 const uint16_t *weights, int taps, Py_ssize_t ahead) {
    switch (taps) { /* a constant lets the compiler keep the weights in registers */
    case 2: blend_blocks(out, in, stride, bytes, weights, 2, ahead); break;
    case 3: blend_blocks(out, in, stride, bytes, weights, 3, ahead); break;
    case 4: blend_blocks(out, in, stride, bytes, weights, 4, ahead); break;
    default: blend_blocks(out, in, stride, bytes, weights, taps, ahead);
    }
}

/* The weights in the order that filter_row_avx2 loads them: per group of 8 outputs, per output j
 * of 4, per pair of taps, the pair four times for output j and four times for output j + 4. */
static uint32_t *spread_weights(const Filter *f) {
    int pairs = f->taps / 2;
    uint32_t *spread = malloc(((size_t)f->count * pairs * 4 + 1) * sizeof(uint32_t)), *to = spread;
    for (int group = 0; spread && group + 8 <= f->count; group += 8)
        for (int j = 0; j < 4; j++)
            for (int pair = 0; pair < pairs; pair++)
                for (size_t output = group + j; output < (size_t)group + 8; output += 4, to += 4) {
                    uint32_t two;
                    memcpy(&two, f->weights + output * f->taps + 2 * pair, sizeof two);
                    to[0] = to[1] = to[2] = to[3] = two;
                }
    return spread;
}

AVX2 INLINE void filter_groups(uint8_t *out, const uint8_t *row, const Filter *f, const uint32_t *spread, int pairs) {
    /* Two RGB pixels to (r0, r1, g0, g1, b0, b1, 0, 0) in 16 bits, ready for a multiply-add. */
    const __m256i widen = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1));
    const __m256i widen_next = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1));
    const __m256i drop_fourth = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    const __m256i close_gap = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7);
    const __m256i *weights = (const __m256i *)spread;
    const int *first = f->first;
    for (int groups = f->count / 8; groups; groups--, first += 8, out += 24) {
        __m256i sums[4];
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++) {
            const uint8_t *a = row + first[j], *b = row + first[j + 4];
            __m256i sum = _mm256_set1_epi32(1 << (COLUMN_BITS - 1));
            for (int pair = 0; pair < pairs; pair += 2, a += 12, b += 12) {
                __m256i pixels = _mm256_inserti128_si256(
                    _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)a)),
                    _mm_loadu_si128((const __m128i *)b), 1);
                sum = _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, widen),
                                                              _mm256_loadu_si256(weights++)));
                if (pair + 1 < pairs)
                    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, widen_next),
                                                                  _mm256_loadu_si256(weights++)));
            }
            sums[j] = _mm256_srli_epi32(sum, COLUMN_BITS);
        }
        __m256i packed = _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                                             _mm256_packs_epi32(sums[2], sums[3]));
        packed = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(packed, drop_fourth), close_gap);
        _mm_storeu_si128((__m128i *)out, _mm256_castsi256_si128(packed));
        _mm_storel_epi64((__m128i *)(out + 16), _mm256_extracti128_si256(packed, 1));
    }
}

AVX2 static void filter_row_avx2(uint8_t *out, const uint8_t *row, const Filter *f, const uint32_t *spread) {
    switch (f->taps / 2) { /* a constant lets the compiler unroll the common cases */
    case 1: filter_groups(out, row, f, spread, 1); break;
    case 2: filter_groups(out, row, f, spread, 2); break;
    case 3: filter_groups(out, row, f, spread, 3); break;
    default: filter_groups(out, row, f, spread, f->taps / 2);
    }
    filter_row(out, row, f, f->count / 8 * 8);
}
#endif

/* `map` is the start and step along x, the same along y, and whether AVX2 may be used. */
static int resize_into(const Py_buffer *source, const Py_buffer *target, const double *map) {
    Filter across = {0}, down = {0};
    uint8_t *row = NULL;
    uint16_t *sums = NULL;
    uint32_t *spread = NULL;
    int done = 0;
    if (!filter_make(&across, (int)target->shape[1], (int)source->shape[1], map[0], map[1], COLUMN_BITS) ||
        !filter_make(&down, (int)target->shape[0], (int)source->shape[0], map[2], map[3], ROW_BITS))
        goto end;
    int bytes = 3 * (across.high - across.low);
    for (int i = 0; i < across.count; i++) across.first[i] = 3 * (across.first[i] - across.low); /* in `row` */
    row = calloc(bytes + 3 * across.taps + 32, 1); /* zero weights reach past the last pixel */
    sums = malloc(bytes * sizeof *sums);
    if (!row || !sums) goto end;
#ifdef AVX2
    if (map[4] && bytes >= 32 && __builtin_cpu_supports("avx2")) spread = spread_weights(&across);
#endif
    for (int y = 0; y < down.count; y++) {
        Py_ssize_t stride = source->strides[0];
        const uint8_t *in = (const uint8_t *)source->buf + down.first[y] * stride + 3 * across.low;
        const uint16_t *weights = down.weights + (size_t)y * down.taps;
        uint8_t *out = (uint8_t *)target->buf + y * target->strides[0];
#ifdef AVX2
        if (spread) {
            int ahead = map[3] < 0 ? -down.taps : down.taps; /* rows, to fetch from memory in time */
            blend_rows_avx2(row, in, stride, bytes, weights, down.used[y], ahead * stride);
            filter_row_avx2(out, row, &across, spread);
            continue;
        }
#endif
        blend_rows(row, sums, in, stride, bytes, weights, down.used[y]);
        filter_row(out, row, &across, 0);
    }
    done = 1;
end:
    filter_free(&across), filter_free(&down), free(row), free(sums), free(spread);
    return done;
}
