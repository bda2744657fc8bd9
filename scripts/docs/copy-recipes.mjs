// Copies each file of examples/recipes/ into the block of docs/recipes.md that names it.
import { readFileSync, writeFileSync } from 'node:fs';

const inRoot = (path) => new URL(`../../${path}`, import.meta.url);
const page = inRoot('docs/recipes.md');
const text = readFileSync(page, 'utf8').replace(
  /^(```ts (examples\/\S+)\n)[^]*?(?=^```)/gm,
  (_, fence, file) => fence + readFileSync(inRoot(file), 'utf8'),
);
writeFileSync(page, text);
