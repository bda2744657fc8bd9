/** Python binds `self.method` to its object, and JavaScript does not. Ported callbacks trip on it. */

const HINT =
  "The callback is a method that was passed without its object, so 'this' is undefined. " +
  'Pass this.method.bind(this), or an arrow function.';

/** How the source of a method or a `function` begins, unlike that of an arrow function. */
const HAS_OWN_THIS = /^(?!async\s*\()(async\s+)?(function\b|[\p{ID_Continue}$#]+\s*\()/u;

/** The engines' messages for a property of `undefined`, which capture the property's name. */
const PROPERTY_OF_UNDEFINED = [
  /^Cannot (?:read|set) properties of undefined \((?:reading|setting) '(.+)'\)/,
  /^undefined is not an object \(evaluating 'this\.([^.']+)/,
];

/** Their messages that name `this` itself, or a private member of it. */
const ABOUT_THIS = /'this' as it is undefined|\bthis is undefined|^Receiver must be an instance/;

/**
 * Returns `error`, which `callback` threw. If the cause is that the callback is an unbound method,
 * the error's message and stack now say so.
 */
export function withUnboundHint(error: unknown, callback: unknown): unknown {
  const { name, message, stack } = Object(error) as Partial<Error>;
  if (name !== 'TypeError' || typeof message !== 'string' || message.includes(HINT)) return error;
  if (!lacksThis(message, Function.prototype.toString.call(callback))) return error;
  const hinted = `${message}. ${HINT}`;
  Reflect.set(error as Error, 'message', hinted);
  Reflect.set(
    error as Error,
    'stack',
    stack?.replace(message, () => hinted),
  );
  return error;
}

function lacksThis(message: string, source: string): boolean {
  if (!HAS_OWN_THIS.test(source)) return false;
  const members = [...source.matchAll(/\bthis\b(?:\s*\.([\p{ID_Continue}$#]+))?/gu)].map(
    (match) => match[1] ?? '',
  );
  if (ABOUT_THIS.test(message)) return members.length > 0;
  const property = PROPERTY_OF_UNDEFINED.map((form) => form.exec(message)?.[1]).find(Boolean);
  if (property === undefined) return false;
  // For a private method V8 names the class, not the member.
  return members.some(
    (member) => member === property || (member.startsWith('#') && /^[A-Z_]/.test(property)),
  );
}

/** Returns a function that calls `callback`, and applies {@link withUnboundHint} to what it throws. */
export function explainingUnbound<A extends unknown[]>(
  callback: (...args: A) => unknown,
): (...args: A) => unknown {
  return (...args) => {
    try {
      return callback(...args);
    } catch (error) {
      throw withUnboundHint(error, callback);
    }
  };
}
