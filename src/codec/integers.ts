/** 64-bit integers, which are numbers while that is exact. */

const TWO_TO_32 = 0x1_0000_0000;

export const INT64_MIN = -(2n ** 63n);
export const INT64_MAX = 2n ** 63n - 1n;
export const UINT64_MAX = 2n ** 64n - 1n;

/** Takes a safe integer of either sign. */
export function put64(view: DataView, at: number, value: number): void {
  view.setInt32(at, Math.floor(value / TWO_TO_32));
  view.setInt32(at + 4, value);
}

/** Joins two halves, the high one signed or not, into a number, or into a bigint beyond 2^53. */
export function join64(high: number, low: number): number | bigint {
  const value = high * TWO_TO_32 + low;
  return Number.isSafeInteger(value) ? value : (BigInt(high) << 32n) + BigInt(low);
}
