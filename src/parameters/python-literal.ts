import { Buffer } from 'node:buffer';

const MAX_DEPTH = 32;

const CONSTANTS: Readonly<Record<string, boolean | null>> = {
  True: true,
  False: false,
  None: null,
  true: true,
  false: false,
  null: null,
};

const ESCAPES = new Map(
  Object.entries({
    '\\': '\\',
    "'": "'",
    '"': '"',
    '/': '/',
    b: '\b',
    f: '\f',
    n: '\n',
    r: '\r',
    t: '\t',
  }),
);

const STRING = /^([bru]?)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")/is;
const NUMBER = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?/i;
const CONSTANT = /^(?:True|False|None|true|false|null)/;
const ESCAPE = /\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}|.)/gs;

/**
 * Reads a Python literal, as pika's URLs hold, or JSON. Nothing is evaluated. The `RangeError` for
 * anything else gives a position and never the text, which may hold a passphrase.
 */
export function parseLiteral(source: string, name: string): unknown {
  return new LiteralReader(source, name).readAll();
}

function unescaped(escape: string, code: string): string {
  if (code.length > 1) return String.fromCodePoint(parseInt(code.slice(1), 16));
  return ESCAPES.get(code) ?? escape;
}

class LiteralReader {
  private rest: string;

  constructor(
    private readonly source: string,
    private readonly name: string,
  ) {
    this.rest = source.trimStart();
  }

  readAll(): unknown {
    const value = this.value(0);
    if (this.rest !== '') throw this.malformed();
    return value;
  }

  private value(depth: number): unknown {
    if (depth > MAX_DEPTH) {
      throw new RangeError(`'${this.name}' is nested more than ${MAX_DEPTH} deep`);
    }
    if (this.accept('{')) return Object.fromEntries(this.items('}', () => this.entry(depth + 1)));
    if (this.accept('[')) return this.items(']', () => this.value(depth + 1));
    if (this.accept('(')) return this.items(')', () => this.value(depth + 1));
    return this.scalar();
  }

  private scalar(): unknown {
    const [, prefix = '', quoted] = this.match(STRING) ?? [];
    if (quoted !== undefined) {
      const kind = prefix.toLowerCase();
      const raw = quoted.slice(1, -1);
      const text = kind === 'r' ? raw : raw.replace(ESCAPE, unescaped);
      return kind === 'b' ? Buffer.from(text, 'latin1') : text;
    }
    const digits = this.match(NUMBER)?.[0];
    if (digits !== undefined) {
      const number = Number(digits);
      return /[.e]/i.test(digits) || Number.isSafeInteger(number) ? number : BigInt(digits);
    }
    const constant = this.match(CONSTANT)?.[0];
    if (constant === undefined) throw this.malformed();
    return CONSTANTS[constant];
  }

  private entry(depth: number): [string, unknown] {
    const key = this.scalar();
    if (typeof key !== 'string' || !this.accept(':')) throw this.malformed();
    return [key, this.value(depth)];
  }

  private items<T>(closer: string, item: () => T): T[] {
    const items: T[] = [];
    while (!this.accept(closer)) {
      items.push(item());
      if (!this.accept(',') && !this.rest.startsWith(closer)) throw this.malformed();
    }
    return items;
  }

  private accept(mark: string): boolean {
    const found = this.rest.startsWith(mark);
    if (found) this.skip(mark.length);
    return found;
  }

  private match(pattern: RegExp): RegExpExecArray | null {
    const found = pattern.exec(this.rest);
    if (found !== null) this.skip(found[0].length);
    return found;
  }

  private skip(length: number): void {
    this.rest = this.rest.slice(length).trimStart();
  }

  private malformed(): RangeError {
    const position = this.source.length - this.rest.length + 1;
    return new RangeError(
      `'${this.name}' must be a Python literal or JSON, but is not at character ${position}`,
    );
  }
}
