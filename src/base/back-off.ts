/** Returns a delay that is `first` in round 0, and doubles with each round until it is `longest`. */
export function doubled(first: number, longest: number, round: number): number {
  // The limit keeps the power finite, since zero times infinity is not a number.
  return Math.min(first * 2 ** Math.min(round, 64), longest);
}
