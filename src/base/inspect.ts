/** Controls which properties of our objects `console.log` and loggers see. */

/** `Object.defineProperty`, safe from a `get` or `value` that a library added to `Object.prototype`. */
export function defineProperty(
  object: object,
  key: PropertyKey,
  descriptor: PropertyDescriptor,
): void {
  Object.defineProperty(object, key, Object.setPrototypeOf(descriptor, null) as PropertyDescriptor);
}

/** Adds a property that can be read by name, but that no logger shows, even with `%o`. */
export function defineHidden(object: object, key: string, value: unknown): void {
  defineProperty(object, key, { get: () => value, configurable: true });
}

/** Makes `console.log` show the instances of a class as their `toString()` does. */
export function inspectAsString(prototype: object): void {
  const inspect = function (this: { toString(): string }): string {
    return this.toString();
  };
  defineProperty(prototype, Symbol.for('nodejs.util.inspect.custom'), { value: inspect });
}
