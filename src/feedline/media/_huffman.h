/* Reading the Huffman codes of a baseline JPEG's blocks, which is most of the time of a decode.
 *
 * It gives the coefficients that libjpeg's own stage would, but two at a lookup and without a branch
 * for each. Blocks that nobody will look at are passed over several codes at a time.
 */
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

enum { PEEK = 10, PEEKED = 1 << PEEK, END_OF_BLOCK = 128 };

/* `bits` covers the code and the value after it; 0 means that the code is longer than PEEK. */
typedef struct { uint8_t bits, advance, code_bits, size; } Symbol;

/* Two coefficients. The second's value may reach past PEEK bits: it is all the pair's bits, as a
 * number, plus `offset`. Where only one fits, it is the second, and the first is a zero just after the last. */
typedef struct { uint8_t first_advance, advance; uint16_t shift, offset; int16_t first; } Pair;

/* All by the next PEEK bits. A *stride* is all the codes that lie within them. */
typedef struct {
    uint8_t pair_bits[PEEKED], stride_bits[PEEKED]; /* the next lookup waits for these, and bytes load soonest */
    uint8_t stride_advance[PEEKED];
    Pair pairs[PEEKED];
    Symbol symbols[PEEKED];
    const uint8_t *definition; /* 16 counts by code length, then the symbols */
    int built;
    unsigned first_long, short_codes; /* the least code of PEEK + 1 bits, and how many are shorter */
} Table;

typedef struct {
    uint64_t bits; /* at least `count` are valid, from the top */
    unsigned count;
    const uint8_t *next;
} Reader;

static Symbol symbol_of(int code_bits, int value, int is_ac) {
    int size = value & 15, run = is_ac ? value >> 4 : 0;
    int advance = is_ac && !size && run != 15 ? END_OF_BLOCK : run + 1;
    return (Symbol){(uint8_t)(code_bits + size), (uint8_t)advance, (uint8_t)code_bits, (uint8_t)size};
}

/* `bits` begins with the symbol's code. A value whose first bit is 0 is negative, and is stored inverted. */
INLINE int value_of(Symbol symbol, uint64_t bits) {
    bits <<= symbol.code_bits;
    uint64_t negative = (bits >> 63) - 1;
    return (int)((((bits ^ negative) >> 1 >> (63 - symbol.size)) ^ negative) - negative);
}

static void set_stride(Table *table, unsigned peeked) {
    unsigned bits = 0, advance = 0;
    while (bits < PEEK && advance < 64) {
        Symbol symbol = table->symbols[(peeked << bits) % PEEKED];
        if (!symbol.bits || bits + symbol.code_bits > PEEK) break;
        bits += symbol.bits, advance += symbol.advance;
    }
    /* No advance at all would loop for ever, so a long code looks like too many. */
    table->stride_bits[peeked] = (uint8_t)bits, table->stride_advance[peeked] = (uint8_t)(bits ? advance : 64);
}

/* Whether the code, and the sign of the value after it, lie within `room` bits. */
static int fits(Symbol symbol, int room) { return symbol.bits && symbol.code_bits + (symbol.size > 0) <= room; }

static void set_pair(Table *table, unsigned peeked) {
    uint64_t ahead = (uint64_t)peeked << (64 - PEEK);
    Symbol last = table->symbols[peeked];
    Pair pair = {.first_advance = fits(last, PEEK) ? 1 : 64}; /* too many, as for a stride */
    unsigned bits = 0;
    Symbol second = table->symbols[(peeked << last.bits) % PEEKED];
    if (last.bits && last.advance != END_OF_BLOCK && fits(second, PEEK - last.bits)) {
        pair = (Pair){last.advance, last.advance, .first = (int16_t)value_of(last, ahead)};
        bits = last.bits, last = second;
    }
    unsigned value = (unsigned)value_of(last, ahead << bits);
    bits += last.bits, pair.advance += last.advance, pair.shift = (64 - bits) % 64;
    pair.offset = (uint16_t)(value - (ahead >> pair.shift));
    table->pairs[peeked] = pair, table->pair_bits[peeked] = (uint8_t)bits;
}

static int table_build(Table *table, int is_ac) {
    if (!table->definition) return 0;
    if (table->built) return 1;
    const uint8_t *value = table->definition + 16;
    unsigned filled = 0;
    for (int length = 1; length <= PEEK; length++)
        for (int k = 0; k < table->definition[length - 1]; k++) {
            Symbol symbol = symbol_of(length, *value++, is_ac);
            unsigned end = filled + (PEEKED >> length);
            if (end > PEEKED) return 0;
            while (filled < end) table->symbols[filled++] = symbol;
        }
    memset(table->symbols + filled, 0, (PEEKED - filled) * sizeof(Symbol));
    table->first_long = 2 * filled, table->short_codes = (unsigned)(value - table->definition - 16);
    for (unsigned peeked = 0; is_ac && peeked < PEEKED; peeked++) set_stride(table, peeked), set_pair(table, peeked);
    return table->built = 1;
}

INLINE void refill(Reader *reader) {
    uint64_t word;
    memcpy(&word, reader->next, 8);
    reader->bits |= __builtin_bswap64(word) >> reader->count;
    reader->next += (63 - reader->count) >> 3;
    reader->count |= 56;
}

/* Gives the next PEEK bits. They were valid before the refill, so a lookup need not wait for it. */
INLINE size_t consume(Reader *reader, unsigned bits) {
    reader->bits <<= bits, reader->count -= bits;
    size_t peeked = (size_t)(reader->bits >> (64 - PEEK));
    refill(reader);
    return peeked;
}

static __attribute__((noinline)) Symbol long_symbol(const Table *table, uint64_t bits, int is_ac, int *failed) {
    const uint8_t *value = table->definition + 16 + table->short_codes;
    uint64_t first = table->first_long;
    for (int length = PEEK + 1; length <= 16; length++) {
        uint64_t count = table->definition[length - 1], code = bits >> (64 - length);
        if (code - first < count) return symbol_of(length, value[code - first], is_ac);
        value += count, first = (first + count) << 1;
    }
    *failed = 1;
    return symbol_of(16, 0, is_ac);
}

INLINE Symbol next_symbol(const Table *table, const Reader *reader, size_t peeked, int is_ac, int *failed) {
    Symbol symbol = table->symbols[peeked];
    return RARELY(!symbol.bits) ? long_symbol(table, reader->bits, is_ac, failed) : symbol;
}

/* Positions past the block's end fall on its last, as in libjpeg. */
static uint8_t UNZIGZAG[64 + END_OF_BLOCK];

static void huffman_init(void) {
    int k = 0;
    for (int diagonal = 0; diagonal < 15; diagonal++)
        for (int step = 0; step <= diagonal; step++) {
            int row = diagonal % 2 ? step : diagonal - step, column = diagonal - row;
            if (row < 8 && column < 8) UNZIGZAG[k++] = (uint8_t)(8 * row + column);
        }
    memset(UNZIGZAG + 64, 63, END_OF_BLOCK);
}

/* Decode the AC coefficients into a zeroed `block`. Takes and gives the next PEEK bits. */
INLINE size_t read_ac(const Table *table, Reader *reader, size_t peeked, int16_t *block, int *failed) {
    size_t k = 0;
    do {
        const Pair *pair = table->pairs + peeked;
        size_t first = k + pair->first_advance;
        /* A full block has no end code, so near its end the codes go one at a time. */
        if (RARELY(first >= 63)) {
            Symbol symbol = next_symbol(table, reader, peeked, 1, failed);
            k += symbol.advance;
            block[UNZIGZAG[k]] = (int16_t)value_of(symbol, reader->bits);
            peeked = consume(reader, symbol.bits);
            continue;
        }
        int16_t second = (int16_t)((reader->bits >> pair->shift) + pair->offset);
        k += pair->advance;
        peeked = consume(reader, table->pair_bits[peeked]);
        block[UNZIGZAG[first]] = pair->first;
        block[UNZIGZAG[k]] = second;
    } while (k < 63);
    return peeked;
}

/* As `read_ac`, and failing where it does, but without the values. */
INLINE size_t pass_ac(const Table *table, Reader *reader, size_t peeked, int *failed) {
    size_t k = 0;
    do {
        unsigned bits = table->stride_bits[peeked], advance = table->stride_advance[peeked];
        if (RARELY(k + advance % END_OF_BLOCK >= 63)) {
            Symbol symbol = next_symbol(table, reader, peeked, 1, failed);
            bits = symbol.bits, advance = symbol.advance;
        }
        k += advance;
        peeked = consume(reader, bits);
    } while (k < 63);
    return peeked;
}
