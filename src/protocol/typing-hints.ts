/** Explains a refused name or password by how it looks. No hint shows any of the value. */

const SLIPS: readonly (readonly [RegExp, string])[] = [
  [/^$/, 'is empty. Is an environment variable not set?'],
  [
    /^(undefined|null|None)$/,
    'is the text of a missing value. Is an environment variable not set?',
  ],
  [/(\r|\n|\\n)$/, 'ends with a line break, as a file or the output of echo does.'],
  [/^\s|\s$/, 'begins or ends with white space.'],
  [/^\\?["'`‘“].*["'`’”]$/s, 'has quotes around it.'],
  [
    /[$#]\{.+\}|\$\(.+\)|\{\{.+\}\}|^(\$[A-Za-z_]\w*|%\w+%|<.+>)$/,
    'looks like a placeholder that was never filled in.',
  ],
  [/^\[object \w+\]$/, 'is the text of an object. Is an await missing?'],
  [/\s#/, 'seems to end with a comment.'],
  [/\p{C}/u, 'holds an invisible character.'],
  [/%[2-7][\dA-F]/, 'looks percent-encoded. Only a URL is decoded, and only once.'],
];

/** Returns a sentence about the first slip that `value` seems to have, after a space, or `''`. */
export function typingHint(subject: string, value: string | null | undefined): string {
  const slip = typeof value === 'string' && SLIPS.find(([pattern]) => pattern.test(value));
  return slip ? ` The ${subject} ${slip[1]}` : '';
}
