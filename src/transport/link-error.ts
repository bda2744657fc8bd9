/** An error that carries Node's `code`, such as `ECONNREFUSED`. */
export type LinkError = Error & { code?: string };

/** Returns an error with a code that programs can test. */
export function linkError(message: string, code: string | undefined, cause?: unknown): LinkError {
  const error: LinkError = new Error(message, cause === undefined ? undefined : { cause });
  if (code !== undefined) error.code = code;
  return error;
}

/** The fields that Node's errors may have. `library` and `reason` are OpenSSL's. */
type Thrown = Partial<LinkError & AggregateError & { library: string; reason: string }>;

/** Returns whatever was thrown as an error whose message is readable and not empty. */
export function explained(thrown: unknown): LinkError {
  const { message, code, errors, library, reason } = Object(thrown) as Thrown;
  // OpenSSL's own message wraps the reason in addresses, a source path and a newline.
  if (library && reason) return linkError(`TLS error: ${reason}`, code, thrown);
  if (message) return thrown as LinkError;
  // Node's own AggregateErrors have no message.
  const reasons = errors?.map((error) => explained(error).message).join('; ') ?? '';
  return linkError(
    reasons === '' ? (code ?? `Unknown failure: ${String(thrown)}`) : reasons,
    code,
    thrown,
  );
}

/** Returns the error for a link that did not come up in `milliseconds`. */
export function connectTimedOut(host: string, port: number, milliseconds: number): LinkError {
  return linkError(`connect ETIMEDOUT ${host}:${port} after ${milliseconds / 1000} s`, 'ETIMEDOUT');
}
