/**
 * Returns `read()`, or `otherwise` if that throws. It is for looking at what the user's code has
 * thrown, which may have getters that throw or be a revoked proxy.
 */
export function safely<T>(read: () => T, otherwise: T): T {
  try {
    return read();
  } catch {
    return otherwise;
  }
}

/** `instanceof` for such a value. */
export function isA<T>(value: unknown, kind: abstract new (...args: never[]) => T): value is T {
  return safely(() => value instanceof kind, false);
}
