/**
 * What to do about several copies of the library in one program, as when each bundle has its own.
 *
 * Copies of one release are one library: `scripts/build.mjs` has each built file use the exports of
 * the first copy that was loaded. This module is for copies of other versions, which stay apart.
 */
import { defineProperty } from './inspect.js';
import { VERSION } from './version.generated.js';

/** The value of a mark that is on an error itself, and not on its class's prototype. */
const ALSO = 'also';

/** The exports of each loaded file, under a key that begins with its version and a space. */
type LoadedFiles = Map<string, object>;

/** Returns the version of the library that made `value`, if that is not this version. */
export function otherVersionOf(value: object): string | undefined {
  const loaded = Reflect.get(globalThis, Symbol.for('pika-ts')) as LoadedFiles | undefined;
  const made = (type: unknown): boolean =>
    typeof type === 'function' && type.prototype !== undefined && isInstance(type, value);
  for (const [key, exports] of loaded ?? []) {
    const [version] = key.split(' ');
    if (version !== VERSION && Object.values(exports).some(made)) return version;
  }
  return undefined;
}

/**
 * Makes `instanceof` true for another version's errors of the same name. A connection of another
 * version can be refused, but an error that is not recognised would be mishandled in silence.
 */
export function recognizeInAnyVersion(errors: Record<string, { prototype: object }>): void {
  for (const [name, type] of Object.entries(errors)) {
    const mark = markOf(name);
    defineProperty(type.prototype, mark, { value: true });
    defineProperty(type, Symbol.hasInstance, {
      value(this: object, value: unknown): boolean {
        // A user's subclass inherits this method, and must match only its own instances.
        if (this !== type) return isInstance(this, value);
        if (Reflect.get(Object(value), mark) === ALSO) return true;
        return mark in Object(Object.getPrototypeOf(value ?? 0));
      },
    });
  }
}

/** Makes one error pass `instanceof` for the class called `name`, as well as for its own. */
export function recognizeAlsoAs(name: string, error: Error): void {
  defineProperty(error, markOf(name), { value: ALSO });
}

function markOf(name: string): symbol {
  return Symbol.for(`pika-ts.${name}`);
}

function isInstance(type: object, value: unknown): boolean {
  return Function.prototype[Symbol.hasInstance].call(type, value);
}
