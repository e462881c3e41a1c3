/* The Huffman stage of decoding a baseline JPEG, which is most of the time that decoding takes.
 *
 * It gives the coefficients that libjpeg's own would, but without a branch per coefficient, and
 * it passes over blocks that nobody will look at several codes at a time. It mends nothing: on
 * anything unusual it declines or fails, and the caller leaves the file to libjpeg.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { PEEK = 11, END_OF_BLOCK = 128, MOST_BLOCKS = 10, PADDING = 4096 /* over one MCU's bytes */ };

/* `bits` covers the code and the value after it; 0 means that the code is longer than PEEK. */
typedef struct { uint8_t bits, advance, code_bits, value_shift; } Symbol;
typedef struct { uint8_t bits, advance; } Stride; /* all the codes that begin within PEEK bits */

typedef struct {
    const uint8_t *definition; /* 16 counts by code length, then the symbols */
    int built;
    Symbol symbols[1 << PEEK];
    Stride strides[1 << PEEK];
} Table;

typedef struct {
    uint64_t bits; /* at least `count` are valid, from the top */
    unsigned count;
    const uint8_t *next;
} Reader;

typedef struct {
    Table tables[2][4]; /* DC, then AC */
    struct { Table *dc, *ac; int component, subsampled; } blocks[MOST_BLOCKS]; /* of one MCU */
    unsigned width;
    int components;
    int block_count, mcu_width, columns, column; /* an MCU's width in pixels; MCUs in a row */
    int first_column, last_column, dc_only;      /* what is wanted; the caller may narrow it */
    int interval, until_restart, failed;
    unsigned last_dc[4];
    uint8_t *data;         /* the scan without its stuffing and markers */
    size_t *ends, segment, segments; /* where each restart interval ends in `data` */
    Reader reader;
} Scan;

static Symbol symbol_of(int code_bits, int value, int is_ac) {
    int size = value & 15, run = is_ac ? value >> 4 : 0;
    int advance = is_ac && !size && run != 15 ? END_OF_BLOCK : run + 1;
    return (Symbol){(uint8_t)(code_bits + size), (uint8_t)advance, (uint8_t)code_bits, (uint8_t)(63 - size)};
}

static int table_build(Table *table, int is_ac) {
    if (!table->definition) return 0;
    if (table->built) return 1;
    const uint8_t *value = table->definition + 16;
    unsigned filled = 0;
    for (int length = 1; length <= PEEK; length++)
        for (int k = 0; k < table->definition[length - 1]; k++) {
            Symbol symbol = symbol_of(length, *value++, is_ac);
            unsigned end = filled + (1u << (PEEK - length));
            if (end > 1u << PEEK) return 0;
            while (filled < end) table->symbols[filled++] = symbol;
        }
    memset(table->symbols + filled, 0, ((1u << PEEK) - filled) * sizeof(Symbol));
    for (unsigned peeked = 0; is_ac && peeked < 1u << PEEK; peeked++) {
        unsigned bits = 0, advance = 0;
        while (bits < PEEK && advance < 64) {
            Symbol symbol = table->symbols[(peeked << bits) & ((1u << PEEK) - 1)];
            if (!symbol.bits || bits + symbol.code_bits > PEEK) break;
            bits += symbol.bits, advance += symbol.advance;
        }
        /* No advance at all would loop for ever, so a long code looks like too many. */
        table->strides[peeked] = (Stride){(uint8_t)bits, (uint8_t)(bits ? advance : 64)};
    }
    return table->built = 1;
}

/* Copy the coded data from `at` into `data`, noting where the restart markers were. */
static int scan_unstuff(Scan *scan, const uint8_t *at, const uint8_t *end) {
    size_t size = (size_t)(end - at);
    uint8_t *to = scan->data = malloc(size + PADDING);
    scan->ends = malloc((scan->interval ? size / 2 + 1 : 1) * sizeof(size_t));
    if (!scan->data || !scan->ends) return 0;
    while (at < end) {
        const uint8_t *mark = memchr(at, 0xFF, (size_t)(end - at));
        if (!mark) mark = end;
        memcpy(to, at, (size_t)(mark - at));
        to += mark - at;
        for (at = mark; at < end && *at == 0xFF;) at++;
        if (at == end) break;
        if (*at == 0 && at - mark == 1) *to++ = 0xFF;
        else if (scan->interval && *at == 0xD0 + scan->segments % 8) scan->ends[scan->segments++] = (size_t)(to - scan->data);
        else break;
        at++;
    }
    scan->ends[scan->segments++] = (size_t)(to - scan->data);
    memset(to, 0, PADDING);
    scan->reader.next = scan->data;
    return 1;
}

static int scan_layout(Scan *scan, const uint8_t *frame, const uint8_t *header, size_t size) {
    int components = frame[5], widest = 1, tallest = 1;
    if (frame[0] != 8 || components > 4 || header[0] != components || size != 4u + 2 * components) return 0;
    for (int c = 0; c < components && components > 1; c++) {
        if (frame[7 + 3 * c] >> 4 > widest) widest = frame[7 + 3 * c] >> 4;
        if ((frame[7 + 3 * c] & 15) > tallest) tallest = frame[7 + 3 * c] & 15;
    }
    for (int c = 0; c < components; c++) {
        int blocks = components == 1 ? 1 : (frame[7 + 3 * c] >> 4) * (frame[7 + 3 * c] & 15);
        int dc = header[2 + 2 * c] >> 4, ac = header[2 + 2 * c] & 15;
        if (header[1 + 2 * c] != frame[6 + 3 * c] || dc > 3 || ac > 3 || scan->block_count + blocks > MOST_BLOCKS ||
            !table_build(&scan->tables[0][dc], 0) || !table_build(&scan->tables[1][ac], 1))
            return 0;
        for (int k = 0; k < blocks; k++, scan->block_count++) {
            scan->blocks[scan->block_count].dc = &scan->tables[0][dc];
            scan->blocks[scan->block_count].ac = &scan->tables[1][ac];
            scan->blocks[scan->block_count].component = c;
            scan->blocks[scan->block_count].subsampled = blocks != widest * tallest;
        }
    }
    scan->mcu_width = 8 * widest;
    scan->width = frame[3] << 8 | frame[4], scan->components = components;
    scan->columns = scan->last_column = ((int)scan->width + scan->mcu_width - 1) / scan->mcu_width;
    return scan->block_count && scan->columns;
}

static void scan_close(Scan *scan) {
    if (scan) free(scan->data), free(scan->ends), free(scan);
}

/* The one scan of a baseline file, or NULL. */
static Scan *scan_open(const uint8_t *at, const uint8_t *end) {
    const uint8_t *frame = NULL;
    Scan *scan = malloc(sizeof *scan);
    if (!scan) return NULL;
    memset(&scan->blocks, 0, sizeof *scan - sizeof scan->tables);
    for (int k = 0; k < 8; k++) scan->tables[k / 4][k % 4].definition = NULL, scan->tables[k / 4][k % 4].built = 0;
    for (at += 2; end - at >= 4 && at[0] == 0xFF;) {
        int marker = at[1];
        size_t size = (size_t)(at[2] << 8 | at[3]) - 2;
        const uint8_t *body = at + 4;
        if (marker < 0xC0 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD9) || size > (size_t)(end - body)) break;
        at = body + size;
        if (marker == 0xC0 || marker == 0xC1) frame = size >= 6 && size == 6u + 3 * body[5] ? body : NULL;
        if (marker == 0xDD && size == 2) scan->interval = scan->until_restart = body[0] << 8 | body[1];
        while (marker == 0xC4 && at - body >= 17) {
            int symbols = 0;
            for (int k = 1; k <= 16; k++) symbols += body[k];
            if (at - body < 17 + symbols || (body[0] & ~0x13)) break;
            scan->tables[body[0] >> 4][body[0] & 3].definition = body + 1;
            body += 17 + symbols;
        }
        if (marker == 0xDA) {
            if (frame && size && scan_layout(scan, frame, body, size) && scan_unstuff(scan, at, end)) return scan;
            break;
        }
    }
    scan_close(scan);
    return NULL;
}

static inline void refill(Reader *reader) {
    uint64_t word;
    memcpy(&word, reader->next, 8);
    reader->bits |= __builtin_bswap64(word) >> reader->count;
    reader->next += (63 - reader->count) >> 3;
    reader->count |= 56;
}

/* Gives the next PEEK bits. They were valid before the refill, so a lookup need not wait for it. */
static inline unsigned consume(Reader *reader, unsigned bits) {
    reader->bits <<= bits, reader->count -= bits;
    unsigned peeked = (unsigned)(reader->bits >> (64 - PEEK));
    refill(reader);
    return peeked;
}

static __attribute__((noinline)) Symbol long_symbol(Scan *scan, const Table *table, uint64_t bits, int is_ac) {
    const uint8_t *value = table->definition + 16;
    uint64_t first = 0;
    for (int length = 1; length <= 16; length++) {
        uint64_t count = table->definition[length - 1], code = bits >> (64 - length);
        if (code - first < count) return symbol_of(length, value[code - first], is_ac);
        value += count, first = (first + count) << 1;
    }
    scan->failed = 1;
    return symbol_of(16, 0, is_ac);
}

static inline Symbol next_symbol(Scan *scan, const Table *table, const Reader *reader, unsigned peeked, int is_ac) {
    Symbol symbol = table->symbols[peeked];
    return __builtin_expect(symbol.bits, 1) ? symbol : long_symbol(scan, table, reader->bits, is_ac);
}

/* A value whose first bit is 0 is negative, and is stored with its bits inverted. */
static inline int value_of(Symbol symbol, const Reader *reader) {
    uint64_t bits = reader->bits << symbol.code_bits, negative = (bits >> 63) - 1;
    return (int)((((bits ^ negative) >> 1 >> symbol.value_shift) ^ negative) - negative);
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

/* Decode the next MCU into zeroed `blocks`, or pass over it if that is NULL. 0 if it fails. */
static int scan_read(Scan *scan, int16_t **blocks) {
    if (scan->interval && !scan->until_restart--) {
        if (scan->segment + 1 == scan->segments) return 0;
        scan->reader = (Reader){0, 0, scan->data + scan->ends[scan->segment++]};
        scan->until_restart = scan->interval - 1;
        memset(scan->last_dc, 0, sizeof scan->last_dc);
    }
    if (scan->column < scan->first_column || scan->column > scan->last_column) blocks = NULL;
    if (++scan->column == scan->columns) scan->column = 0;
    Reader reader = scan->reader;
    refill(&reader);
    unsigned peeked = (unsigned)(reader.bits >> (64 - PEEK));
    for (int b = 0; b < scan->block_count; b++) {
        const Table *ac = scan->blocks[b].ac;
        Symbol symbol = next_symbol(scan, scan->blocks[b].dc, &reader, peeked, 0);
        unsigned dc = scan->last_dc[scan->blocks[b].component] += (unsigned)value_of(symbol, &reader), k = 0;
        peeked = consume(&reader, symbol.bits);
        if (blocks) blocks[b][0] = (int16_t)dc;
        if (blocks && (!scan->dc_only || scan->blocks[b].subsampled)) {
            int16_t *block = blocks[b];
            do {
                symbol = next_symbol(scan, ac, &reader, peeked, 1);
                k += symbol.advance;
                block[UNZIGZAG[k]] = (int16_t)value_of(symbol, &reader);
                peeked = consume(&reader, symbol.bits);
            } while (k < 63);
            continue;
        }
        do {
            Stride stride = ac->strides[peeked];
            /* A full block has no end code, so near its end the codes go one at a time. */
            if (__builtin_expect(k + (stride.advance & (END_OF_BLOCK - 1)) >= 63, 0)) {
                symbol = next_symbol(scan, ac, &reader, peeked, 1);
                stride = (Stride){symbol.bits, symbol.advance};
            }
            k += stride.advance;
            peeked = consume(&reader, stride.bits);
        } while (k < 63);
    }
    scan->reader = reader;
    return !scan->failed && (size_t)(reader.next - scan->data) * 8 - reader.count <= scan->ends[scan->segment] * 8;
}
