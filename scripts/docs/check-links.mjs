// Checks that each relative link in the Markdown pages leads to a file, and to a heading of it.
// It checks the checkout, or the given folder, such as an installed package.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import GithubSlugger from 'github-slugger';
import MarkdownIt from 'markdown-it';

const root = resolve(process.argv[2] ?? fileURLToPath(new URL('../..', import.meta.url)));
const NOT_OURS = /^(\.|node_modules$|api$|dist$|coverage$)/;
const markdown = new MarkdownIt({ html: true });

function pagesIn(folder) {
  return readdirSync(folder, { withFileTypes: true })
    .filter(({ name }) => !NOT_OURS.test(name))
    .flatMap((entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) return pagesIn(path);
      return path.endsWith('.md') ? [path] : [];
    });
}

/** Returns a page's relative links, and the anchors that GitHub gives its headings. */
function read(page) {
  const tokens = markdown.parse(readFileSync(page, 'utf8'), {});
  const slugger = new GithubSlugger();
  const anchors = tokens
    .filter((_, index) => tokens[index - 1]?.type === 'heading_open')
    .map(({ children }) => slugger.slug(children.map(({ content }) => content).join('')));
  const links = tokens
    .flatMap(({ children }) => children ?? [])
    .map((token) => token.attrGet('href') ?? token.attrGet('src'))
    .filter((link) => link !== null && !URL.canParse(link));
  return { anchors, links };
}

const pages = new Map(pagesIn(root).map((page) => [page, read(page)]));

function faultOf(page, link) {
  const [path, anchor] = link.split('#').map(decodeURIComponent);
  const target = path === '' ? page : resolve(dirname(page), path);
  if (!existsSync(target)) return 'no such file';
  if (anchor !== undefined && !pages.get(target)?.anchors.includes(anchor))
    return 'no such heading';
  return undefined;
}

const links = [...pages].flatMap(([page, { links }]) => links.map((link) => ({ page, link })));
if (links.length === 0) throw new Error(`There is no link to check in ${root}`);

const problems = links.flatMap(({ page, link }) => {
  const fault = faultOf(page, link);
  return fault === undefined ? [] : [`${relative(root, page)}: ${link}: ${fault}`];
});
for (const problem of problems) console.error(problem);
console.log(`Links: ${links.length}, broken: ${problems.length}`);
process.exitCode = problems.length > 0 ? 1 : 0;
