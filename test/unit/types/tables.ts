// Compiled, never run: what the types of headers and tables accept and refuse.
import {
  BasicProperties,
  encodeTable,
  field,
  type FieldTable,
  type FieldValue,
  type PropertiesInput,
  type QueueArguments,
} from '../../../src/codec/index.js';

interface Trace {
  id: string;
  length: number;
}
declare const trace: Trace;
declare const table: FieldTable;
declare const text: string;
declare const value: FieldValue;
declare const input: PropertiesInput;

const properties = new BasicProperties({ headers: trace });
properties.headers = trace;
properties.headers = { trace, list: [trace], forced: field.table(trace) };
properties.headers = table;
properties.headers ??= {};
properties.headers['retries'] = 1;
// @ts-expect-error A function is no value.
encodeTable({ callback: () => 1 });
// @ts-expect-error A Map is no table.
encodeTable({ map: new Map() });
// @ts-expect-error An array is no table.
encodeTable([1]);

declare const received: BasicProperties;
export const deaths: number | undefined = received.headers?.['x-death']?.[0]?.count;
export const deliveries: number = received.headers?.['x-delivery-count'] ?? 0;
export const cast = received.headers?.['x-death'] as { count: number; queue: string }[];
export const asTable: FieldTable | null = { ...received }.headers;
export const fromInput: FieldValue = input.headers?.['any'];

declare function declare<Text extends string = never>(table: QueueArguments<Text>): void;
declare({ 'x-queue-type': 'quorum', 'x-message-ttl': field.long(1), 'x-plugin': trace });
declare({ 'x-queue-type': text, 'x-max-length': 3 });
declare({ 'x-queue-type': value });
declare({ ...table, 'x-overflow': 'reject-publish' });
declare(table);
declare(trace);
// @ts-expect-error Misspelt.
declare({ 'x-queue-type': 'qourum', 'x-dead-letter-exchange': text, 'x-max-length': 3 });
// @ts-expect-error The broker wants a number.
declare({ 'x-message-ttl': '60000' });
// @ts-expect-error Misspelt.
export const annotated: QueueArguments = { 'x-overflow': 'reject_publish' };
