/** Checks data with a Standard Schema, for `Consumer` and for RPC. */
import { isThenable, wrongType } from '../base/checks.js';
import { DoNotRetry } from '../base/exceptions.js';

/** What the library uses of a [Standard Schema](https://standardschema.dev). */
export interface StandardSchema<Output = unknown> {
  /** The standard's entry point. */
  readonly '~standard': {
    /** Checks a value. */
    readonly validate: (value: unknown) => SchemaResult<Output> | Promise<SchemaResult<Output>>;
    /** Carries the schema's types. It has no value at run time. */
    readonly types?:
      | {
          /** The type of a value that has passed. */
          readonly output: Output;
        }
      | undefined;
  };
}

/** `Data`, which the compiler infers from the keywords alone: an annotated handler checks nothing. */
export type SchemaOutput<Data> = [Data][Data extends unknown ? 0 : never];

/** What a {@link StandardSchema} says of a value. */
export type SchemaResult<Output> =
  | {
      /** The checked value. */
      readonly value: Output;
      /** Absent, since the value has passed. */
      readonly issues?: undefined;
    }
  | {
      /** What is wrong with the value. */
      readonly issues: readonly {
        /** The fault in words. */
        readonly message: string;
        /** The keys that lead to it, each by itself or as the `key` of an object. */
        readonly path?: readonly unknown[] | undefined;
      }[];
    };

/** Data that is ready for a handler. The wrapper tells it from none, and from a promise. */
export interface Checked {
  readonly value: unknown;
}

/** A body failed the program's own check. Only `details` has that check's words, which may quote the body. */
export class BadBody extends DoNotRetry {
  readonly #details: string;

  constructor(message: string, details: string, options?: ErrorOptions) {
    super(message, options);
    this.#details = details;
  }

  get details(): string {
    return this.#details;
  }
}

/** The check of the `schema` keyword. */
export function standardSchema(value: unknown, name: string): StandardSchema {
  const schema = value as Partial<StandardSchema>;
  if (typeof schema['~standard']?.validate === 'function') return value as StandardSchema;
  throw wrongType(name, 'a Standard Schema, such as one of zod, valibot or arktype', value);
}

/** Returns the schema's output. Throws `BadBody` for data that fails, and whatever the schema throws. */
export function checkData(schema: StandardSchema, data: unknown): Checked | Promise<Checked> {
  const result = schema['~standard'].validate(data);
  return isThenable(result) ? Promise.resolve(result).then(passed) : passed(result);
}

/** Runs `next` with the schema's output: at once, unless the schema is async. */
export function withChecked<Result>(
  schema: StandardSchema,
  data: unknown,
  next: (checked: Checked) => Result,
): Result | Promise<Result> {
  const checked = checkData(schema, data);
  return isThenable(checked) ? checked.then(next) : next(checked);
}

const LISTED_ISSUES = 10;

function passed(result: SchemaResult<unknown>): Checked {
  if (!result.issues) return result;
  const listed = result.issues.slice(0, LISTED_ISSUES).map(({ path = [], message }) => ({
    place: path.map(keyOf).join('.').slice(0, 100) || 'its top level',
    message,
  }));
  throw new BadBody(
    `The body fails the schema at ${listed.map(({ place }) => place).join(', ')}`,
    `The body fails the schema at ${listed.map(({ place, message }) => `${place}: ${message}`).join('; ')}`,
  );
}

const keyOf = (segment: unknown): string =>
  String(typeof segment === 'object' ? (segment as { key?: unknown } | null)?.key : segment);
