import { refusePromise } from '../blocking/user-code.js';
import type { StandardSchema } from '../service/schema.js';

/** Returns the schema for the blocking API, in which an async answer is a `TypeError`. */
export function blockingSchema(schema: StandardSchema | null): StandardSchema | null {
  if (schema === null) return null;
  return {
    '~standard': { validate: (value) => refusePromise(schema['~standard'].validate(value)) },
  };
}
