/** Field tables on their own, outside any frame. */
import { Buffer } from 'node:buffer';
import type { FieldTable } from './field-value.js';
import { Reader } from './reader.js';
import { readTable } from './table-decoder.js';
import { writeTable } from './table-encoder.js';
import type { TableInput } from './table-types.js';
import { collect } from './writer.js';

export { TypedField, type FieldTable, type FieldValue } from './field-value.js';
export type * from './table-types.js';

/**
 * Encodes a table, starting with its 32-bit length. `null` is the empty table.
 * @throws UnsupportedAMQPFieldException naming the key of a value that cannot be encoded exactly.
 * @throws ShortStringTooLong for a key of more than 255 bytes.
 */
export function encodeTable(table: TableInput | null): Buffer {
  return collect((w) => {
    writeTable(w, table ?? {}, 'table');
  });
}

/**
 * Decodes exactly one table, starting with its 32-bit length. A repeated key has its last value.
 * @throws ProtocolSyntaxError if the bytes are malformed, or nest beyond `MAX_TABLE_DEPTH`.
 */
export function decodeTable(bytes: Uint8Array): FieldTable {
  const r = new Reader(Buffer.from(bytes), 0, bytes.length);
  const table = readTable(r, 'throw');
  r.expectEnd('the table');
  return table;
}
