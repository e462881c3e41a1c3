/* The loops of _resize.h with AVX-512. Along x, byte permutes filter a block of 16 output bytes, in
 * four rows at once. That leaves memory as the limit, so it also fetches what the next rows will need.
 */
#define AVX512 __attribute__((target("avx2,avx512f,avx512bw,avx512vbmi,avx512vnni")))

enum { ROWS = 4, LINE = 64 }; /* a cache line, and a vector, in bytes */

static int has_avx512(void) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi") &&
           __builtin_cpu_supports("avx512vnni");
}

/* As blend_blocks, for at least LINE bytes. */
AVX512 INLINE void blend_lines(uint8_t *restrict out, const uint8_t *in, Py_ssize_t stride, int bytes,
                               const uint16_t *restrict weights, int taps) {
    const __m512i zero = _mm512_setzero_si512(), half = _mm512_set1_epi16((short)(64 + taps / 2));
    for (int next = 0; next < bytes; next += LINE) {
        int x = next + LINE > bytes ? bytes - LINE : next;
        __m512i low = half, high = half;
        for (int k = 0; k < taps; k++) {
            __m512i weight = _mm512_set1_epi16((short)weights[k]), pixels = _mm512_loadu_si512(in + k * stride + x);
            low = _mm512_add_epi16(low, _mm512_mulhi_epu16(_mm512_unpacklo_epi8(zero, pixels), weight));
            high = _mm512_add_epi16(high, _mm512_mulhi_epu16(_mm512_unpackhi_epi8(zero, pixels), weight));
        }
        _mm512_storeu_si512(out + x, _mm512_packus_epi16(_mm512_srli_epi16(low, 7), _mm512_srli_epi16(high, 7)));
    }
}

AVX512 INLINE void blend_rows_avx512(uint8_t *out, const Rows *from, const Filter *down, int y) {
    const uint8_t *in = from->start + down->first[y] * from->stride;
    const uint16_t *weights = down->weights + (size_t)y * down->taps;
    switch (down->used[y]) {
    case 2: blend_lines(out, in, from->stride, from->bytes, weights, 2); break;
    case 3: blend_lines(out, in, from->stride, from->bytes, weights, 3); break;
    case 4: blend_lines(out, in, from->stride, from->bytes, weights, 4); break;
    default: blend_lines(out, in, from->stride, from->bytes, weights, down->used[y]);
    }
}

/* Where a block begins. The last overlaps the one before, instead of writing past the row. */
INLINE int block_at(int next, int bytes) { return next + 16 > bytes ? bytes - 16 : next; }

/* For each block, 2 + taps / 2 vectors of 16 words: where its source bytes begin, in the first word;
 * the places from there of each output's first two taps; and the weights of each pair of taps.
 * NULL without memory, or if one vector of source bytes cannot hold four taps of every output. */
AVX512 static uint32_t *spread_blocks(const Filter *f) {
    int bytes = 3 * f->count, pairs = f->taps / 2;
    uint32_t *blocks = malloc(((size_t)bytes + 15) / 16 * (2 + pairs) * LINE), *to = blocks;
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (int next = 0; blocks && next < bytes; next += 16, to += 16 * (2 + pairs)) {
        int x = block_at(next, bytes), i = x / 3, left = f->first[i], right = f->first[i + 5];
        if (abs(left - right) + 3 * 4 > LINE) return free(blocks), NULL;
        to[0] = left < right ? left : right;
        /* Of the six pixels from i on, the one that each lane belongs to. 43 / 128 is a third. */
        __m512i byte = _mm512_add_epi32(lanes, _mm512_set1_epi32(x % 3));
        __m512i pixel = _mm512_srli_epi32(_mm512_mullo_epi32(byte, _mm512_set1_epi32(43)), 7);
        __m512i channel = _mm512_sub_epi32(byte, _mm512_mullo_epi32(pixel, _mm512_set1_epi32(3)));
        __m512i first = _mm512_permutexvar_epi32(pixel, _mm512_maskz_loadu_epi32(63, f->first + i));
        __m512i place = _mm512_add_epi32(_mm512_sub_epi32(first, _mm512_set1_epi32(to[0])), channel);
        __m512i second = _mm512_slli_epi32(_mm512_add_epi32(place, _mm512_set1_epi32(3)), 16);
        _mm512_storeu_si512(to + 16, _mm512_or_si512(place, second));
        for (int pair = 0; pair < pairs; pair++) {
            __m512i weights = _mm512_setzero_si512();
            for (int j = 0; j < 6; j++) {
                int two;
                memcpy(&two, f->weights + (size_t)(i + j) * f->taps + 2 * pair, sizeof two);
                weights = _mm512_mask_set1_epi32(weights, _mm512_cmpeq_epi32_mask(pixel, _mm512_set1_epi32(j)), two);
            }
            _mm512_storeu_si512(to + 16 * (2 + pair), weights);
        }
    }
    return blocks;
}

/* Rows that are fetched a few lines for each block, since a burst of requests would stall. */
typedef struct {
    Rows rows;
    int x, lines;
} Fetch;

INLINE Fetch fetch_of(const Rows *all, int first, int count, int blocks) {
    Rows rows = {all->start + first * all->stride, all->stride, all->bytes + LINE - 1};
    return (Fetch){rows, 0, (int)(((int64_t)count * ((rows.bytes + LINE - 1) / LINE) + blocks - 1) / blocks)};
}

INLINE void fetch_some(Fetch *f) {
    for (int k = 0; k < f->lines; k++) {
        _mm_prefetch((const char *)f->rows.start + f->x, _MM_HINT_T1);
        if ((f->x += LINE) >= f->rows.bytes) f->x = 0, f->rows.start += f->rows.stride;
    }
}

/* From the blended `rows` into the first `count` rows of `to`. */
AVX512 INLINE void filter_blocks(Rows to, int count, Rows rows, const uint32_t *blocks, int pairs, Fetch source) {
    const __mmask64 low_bytes = 0x5555555555555555;
    const __m512i by_row = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    for (int next = 0; next < to.bytes; next += 16, blocks += 16 * (2 + pairs)) {
        fetch_some(&source);
        _mm_prefetch((const char *)to.start + (ROWS + next / 16 % ROWS) * to.stride + next, _MM_HINT_T1);
        __m512i places = _mm512_loadu_si512(blocks + 16), sums[ROWS];
        __m512i next_places = _mm512_add_epi16(places, _mm512_set1_epi16(6));
#pragma GCC unroll 4
        for (int y = 0; y < ROWS; y++) {
            const uint8_t *in = rows.start + y * rows.stride + blocks[0];
            const uint32_t *weights = blocks + 32;
            __m512i sum = _mm512_set1_epi32(1 << (COLUMN_BITS - 1));
            for (int pair = 0; pair < pairs; pair += 2, in += 12, weights += 32) {
                __m512i pixels = _mm512_loadu_si512(in);
                sum = _mm512_dpwssd_epi32(sum, _mm512_maskz_permutexvar_epi8(low_bytes, places, pixels),
                                          _mm512_loadu_si512(weights));
                if (pair + 1 < pairs)
                    sum = _mm512_dpwssd_epi32(sum, _mm512_maskz_permutexvar_epi8(low_bytes, next_places, pixels),
                                              _mm512_loadu_si512(weights + 16));
            }
            sums[y] = _mm512_srli_epi32(sum, COLUMN_BITS);
        }
        __m512i packed = _mm512_permutexvar_epi32(
            by_row, _mm512_packus_epi16(_mm512_packs_epi32(sums[0], sums[1]), _mm512_packs_epi32(sums[2], sums[3])));
        uint8_t *out = to.start + block_at(next, to.bytes);
        _mm_storeu_si128((__m128i *)out, _mm512_castsi512_si128(packed));
        if (count > 1) _mm_storeu_si128((__m128i *)(out + to.stride), _mm512_extracti32x4_epi32(packed, 1));
        if (count > 2) _mm_storeu_si128((__m128i *)(out + 2 * to.stride), _mm512_extracti32x4_epi32(packed, 2));
        if (count > 3) _mm_storeu_si128((__m128i *)(out + 3 * to.stride), _mm512_extracti32x4_epi32(packed, 3));
    }
}

/* The source row beyond those that output `y` reads, in the direction that `down` moves in. */
INLINE int edge_of(const Filter *down, int y) {
    y = y < down->count ? y : down->count - 1;
    return down->first[y] + (down->first[0] <= down->first[down->count - 1] ? down->used[y] : 0);
}

/* 0, with nothing written, for what it cannot do. */
AVX512 static int resize_avx512(const Rows *from, const Rows *to, const Filter *across, const Filter *down) {
    if (from->bytes < LINE || to->bytes < 16) return 0;
    /* Zero weights, and whole vectors, reach past a row's last pixel. */
    Py_ssize_t pitch = ((Py_ssize_t)from->bytes + 3 * across->taps + 2 * LINE) / LINE * LINE;
    uint32_t *blocks = spread_blocks(across);
    uint8_t *scratch = blocks ? calloc(ROWS * pitch + LINE, 1) : NULL;
    if (!scratch) return free(blocks), 0;
    Rows rows = {scratch + (-(uintptr_t)scratch & (LINE - 1)), pitch, from->bytes};
    for (int top = 0; top < down->count; top += ROWS) {
        int count = down->count - top < ROWS ? down->count - top : ROWS;
        for (int y = 0; y < count; y++) blend_rows_avx512(rows.start + y * pitch, from, down, top + y);
        int now = edge_of(down, top + ROWS - 1), then = edge_of(down, top + 2 * ROWS - 1);
        Fetch source = fetch_of(from, now < then ? now : then, abs(then - now), (to->bytes + 15) / 16);
        Rows out = {to->start + top * to->stride, to->stride, to->bytes};
        switch (across->taps / 2) { /* a constant lets the compiler unroll the common cases */
        case 1: filter_blocks(out, count, rows, blocks, 1, source); break;
        case 2: filter_blocks(out, count, rows, blocks, 2, source); break;
        case 3: filter_blocks(out, count, rows, blocks, 3, source); break;
        default: filter_blocks(out, count, rows, blocks, across->taps / 2, source);
        }
    }
    free(blocks), free(scratch);
    return 1;
}
