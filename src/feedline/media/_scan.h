/* The one scan of a baseline JPEG: finding it, and reading or passing over its MCUs.
 *
 * It mends nothing: on anything unusual it declines or fails, and the caller leaves the file to libjpeg.
 *
 * An MCU can be read only from where the one before it ended, and its DC values are differences. So a
 * walk over the whole scan notes *entry points*, a few in each row, at which a later decode may start.
 * Each is 64 bits: 28 for the bits since the one before, and 12 for each component's DC value.
 * They come back from a disk, so wrong ones may give wrong pixels, but never lead outside the scan.
 */
#include <limits.h>
#include <stdlib.h>

#include "_huffman.h"

enum { MOST_BLOCKS = 10, PADDING = 4096 /* over one MCU's bytes */, NO_MCU = INT_MAX };
enum { DISTANCE_BITS = 28, DC_BITS = 12, BYTES_PER_ENTRY = 800 /* so they take 1% */, MOST_ENTRIES_IN_ROW = 8 };

typedef struct {
    const uint8_t *given; /* or else they are being `noted` */
    uint64_t *noted;
    int count, in_row, spacing; /* the last in MCUs */
    int next, mcu;              /* the next one, and its MCU */
    size_t position;            /* of the one before it, in bits */
} Entries;

typedef struct {
    Table tables[2][4]; /* DC, then AC */
    struct { Table *dc, *ac; int component, subsampled; } blocks[MOST_BLOCKS]; /* of one MCU */
    unsigned width, height;
    int components;
    int block_count, mcu_width, columns, rows; /* an MCU's width in pixels; the picture's size in MCUs */
    int first_column, last_column, dc_only;    /* what is wanted; the caller may narrow it */
    int asked, column;                         /* the MCU that libjpeg asks for next, and its column */
    int mcu;                                   /* the one that `reader` is at */
    int interval, until_restart, failed;
    unsigned last_dc[4];
    uint8_t *data;         /* the scan without its stuffing and markers */
    size_t *ends, segment, segments; /* where each restart interval ends in `data` */
    Reader reader;
    Entries entries;
} Scan;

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
    scan->height = frame[1] << 8 | frame[2], scan->width = frame[3] << 8 | frame[4], scan->components = components;
    scan->columns = scan->last_column = ((int)scan->width + scan->mcu_width - 1) / scan->mcu_width;
    scan->rows = ((int)scan->height + 8 * tallest - 1) / (8 * tallest);
    return scan->block_count && scan->columns && scan->rows;
}

static void scan_close(Scan *scan) {
    if (scan) free(scan->data), free(scan->ends), free(scan->entries.noted), free(scan);
}

/* The one scan of a baseline file, or NULL. */
static Scan *scan_open(const uint8_t *at, const uint8_t *end) {
    const uint8_t *frame = NULL;
    Scan *scan = malloc(sizeof *scan);
    if (!scan) return NULL;
    memset(&scan->blocks, 0, sizeof *scan - sizeof scan->tables);
    scan->entries.mcu = NO_MCU;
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

static size_t scan_position(const Scan *scan) {
    return (size_t)(scan->reader.next - scan->data) * 8 - scan->reader.count;
}

/* Where the entry points lie follows from the file alone. Few regions begin at the far right, so none do. */
static int entries_lay_out(Scan *scan) {
    Entries *entries = &scan->entries;
    size_t in_row = scan->ends[scan->segments - 1] / BYTES_PER_ENTRY / (size_t)scan->rows;
    if (in_row > MOST_ENTRIES_IN_ROW) in_row = MOST_ENTRIES_IN_ROW;
    entries->in_row = in_row && (int)in_row < scan->columns ? (int)in_row : 1;
    entries->spacing = scan->columns / (entries->in_row + 1);
    return entries->count = scan->components <= 3 ? entries->in_row * scan->rows : 0;
}

/* Have the reader note entry points as it passes them. */
static void entries_note(Scan *scan) {
    if (entries_lay_out(scan) && (scan->entries.noted = malloc(8 * (size_t)scan->entries.count))) scan->entries.mcu = 0;
}

/* Let the reader start at these, if they are as many as this scan has. */
static void entries_use(Scan *scan, const uint8_t *given, size_t size) {
    if (size && size == 8 * (size_t)entries_lay_out(scan)) scan->entries.given = given, scan->entries.mcu = 0;
}

static uint64_t entries_given(const Entries *entries) {
    uint64_t entry;
    memcpy(&entry, entries->given + 8 * (size_t)entries->next, 8);
    return entry;
}

static void entries_advance(Scan *scan, size_t position) {
    Entries *entries = &scan->entries;
    int row = ++entries->next / entries->in_row, column = entries->next % entries->in_row * entries->spacing;
    entries->mcu = entries->next < entries->count ? row * scan->columns + column : NO_MCU;
    entries->position = position;
}

/* The reader has come to an entry point: note it, or fail if the given one differs. */
static __attribute__((noinline)) void entries_pass(Scan *scan) {
    Entries *entries = &scan->entries;
    size_t position = scan_position(scan);
    uint64_t entry = position - entries->position, too_large = entry >> DISTANCE_BITS;
    for (int c = 0; c < 3; c++) {
        uint64_t dc = scan->last_dc[c] + (1u << (DC_BITS - 1));
        entry |= dc << (DISTANCE_BITS + c * DC_BITS), too_large |= dc >> DC_BITS;
    }
    if (entries->given) {
        scan->failed |= too_large || entry != entries_given(entries);
    } else if (too_large) { /* no camera's file, but one that libjpeg decodes */
        free(entries->noted), entries->noted = NULL, entries->mcu = NO_MCU;
        return;
    } else {
        entries->noted[entries->next] = entry;
    }
    entries_advance(scan, position);
}

/* Move the reader to the last given entry point up to `mcu`, if that is ahead. 0 if it is not within the scan. */
static int entries_jump(Scan *scan, int mcu) {
    Entries *entries = &scan->entries;
    if (!entries->given || entries->mcu > mcu) return 1;
    uint64_t entry;
    do {
        entry = entries_given(entries), scan->mcu = entries->mcu;
        entries_advance(scan, entries->position + entry % (1u << DISTANCE_BITS));
    } while (entries->mcu <= mcu);
    if (scan->interval) {
        scan->segment = (size_t)(scan->mcu / scan->interval);
        scan->until_restart = scan->interval - scan->mcu % scan->interval;
    }
    if (scan->segment >= scan->segments || entries->position > 8 * scan->ends[scan->segment]) return 0;
    for (int c = 0; c < 3; c++)
        scan->last_dc[c] = (unsigned)(entry >> (DISTANCE_BITS + c * DC_BITS)) % (1u << DC_BITS) - (1u << (DC_BITS - 1));
    scan->reader = (Reader){0, 0, scan->data + entries->position / 8};
    refill(&scan->reader);
    consume(&scan->reader, entries->position % 8);
    return 1;
}

/* Decode the reader's MCU into zeroed `blocks`, or pass over it if that is NULL. 0 if it fails. */
INLINE int read_mcu(Scan *scan, int16_t **blocks) {
    if (scan->interval && !scan->until_restart--) {
        if (scan->segment + 1 == scan->segments) return 0;
        scan->reader = (Reader){0, 0, scan->data + scan->ends[scan->segment++]};
        scan->until_restart = scan->interval - 1;
        memset(scan->last_dc, 0, sizeof scan->last_dc);
    }
    if (RARELY(scan->mcu++ == scan->entries.mcu)) entries_pass(scan);
    Reader reader = scan->reader;
    refill(&reader);
    size_t peeked = (size_t)(reader.bits >> (64 - PEEK));
    for (int b = 0; b < scan->block_count; b++) {
        Symbol symbol = next_symbol(scan->blocks[b].dc, &reader, peeked, 0, &scan->failed);
        unsigned dc = scan->last_dc[scan->blocks[b].component] += (unsigned)value_of(symbol, reader.bits);
        peeked = consume(&reader, symbol.bits);
        if (blocks) blocks[b][0] = (int16_t)dc;
        if (blocks && (!scan->dc_only || scan->blocks[b].subsampled))
            peeked = read_ac(scan->blocks[b].ac, &reader, peeked, blocks[b], &scan->failed);
        else
            peeked = pass_ac(scan->blocks[b].ac, &reader, peeked, &scan->failed);
    }
    scan->reader = reader;
    return !scan->failed && scan_position(scan) <= scan->ends[scan->segment] * 8;
}

/* Bring the reader to `mcu`, and decode that into `blocks` unless they are NULL. 0 if it fails. */
INLINE int reach(Scan *scan, int mcu, int16_t **blocks) {
    if (scan->mcu < mcu && !entries_jump(scan, mcu)) return 0;
    while (scan->mcu < mcu)
        if (!read_mcu(scan, NULL)) return 0;
    return !blocks || read_mcu(scan, blocks);
}

static int reach_plainly(Scan *scan, int mcu, int16_t **blocks) { return reach(scan, mcu, blocks); }
static int (*scan_reach)(Scan *, int mcu, int16_t **blocks) = reach_plainly;

#ifdef __x86_64__
/* Without BMI2, every shift's count must pass through one register. */
static __attribute__((target("bmi2"))) int reach_with_bmi2(Scan *scan, int mcu, int16_t **blocks) {
    return reach(scan, mcu, blocks);
}
#endif

static void scan_init(void) {
    huffman_init();
#ifdef __x86_64__
    if (__builtin_cpu_supports("bmi2")) scan_reach = reach_with_bmi2;
#endif
}

/* libjpeg asks for every MCU in turn. Those that are not wanted are passed over only if a later one needs it. */
static int scan_read(Scan *scan, int16_t **blocks) {
    int mcu = scan->asked++, column = scan->column;
    if (++scan->column == scan->columns) scan->column = 0;
    return !blocks || column < scan->first_column || column > scan->last_column || scan_reach(scan, mcu, blocks);
}

/* Walk the codes that are left. 0 if decoding them would fail. */
static int scan_finish(Scan *scan) { return scan_reach(scan, scan->rows * scan->columns, NULL); }
