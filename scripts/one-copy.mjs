// Makes all copies of one release in a program the same library.
//
// A bundler such as Next.js evaluates a package once for each bundle, and the program then passes
// connections, properties and errors between the copies. So only the first copy of each built file
// runs. It leaves its exports in a map on globalThis, and later copies export those. Classes,
// private fields and module state then exist once, and no call pays for it.
//
// Other versions read the map too (src/base/copies.ts), so its shape must not change.
import { createHash } from 'node:crypto';

/** Returns an expression for the exports under `key`, which runs `body` only if there are none. */
function firstLoaded(key, body) {
  return (
    '((loaded, key, load) => loaded.get(key) ?? loaded.set(key, load()).get(key))(' +
    `globalThis[Symbol.for("pika-ts")] ??= new Map(), ${JSON.stringify(key)}, (function () {${body}\n}))`
  );
}

/** Rewrites a CommonJS file. No line moves, so its source map stays right. */
export function sharedCommonJs(key, code) {
  const [body, mapComment = ''] = code.split(/^(?=\/\/# sourceMappingURL=)/m);
  return `module.exports = ${firstLoaded(key, `${body}\nreturn exports;`)};\n${mapComment}`;
}

/** Rewrites an ES module as rolldown prints it: imports, a body, and one list of exports. */
export function sharedModule(key, code) {
  const parts = /^((?:import .*\n)*)([^]*)\nexport \{ (.*) \};\s*$/.exec(code);
  if (parts === null) throw new Error(`${key} does not end with its list of exports`);
  const [, imports, body, list] = parts;
  const exported = list.split(', ').map((item) => item.split(' as '));
  const each = (write) => exported.map(([local, name = local]) => write(name, local)).join(', ');
  const returned = `return { ${each((name, local) => `${name}: ${local}`)} };`;
  return (
    imports +
    `const { ${each((name) => `${name}: ${name}$$`)} } = ${firstLoaded(key, `${body}\n${returned}`)};\n` +
    `export { ${each((name) => `${name}$$ as ${name}`)} };\n`
  );
}

/**
 * Returns the function that gives a file's key. Two builds with one version number may differ, so
 * the key has a digest of `chunks` too.
 */
export function keysFor(version, chunks) {
  const digest = createHash('sha256');
  for (const { code } of chunks) digest.update(code);
  const build = digest.digest('hex').slice(0, 8);
  return (name) => `${version} ${build} ${name}`;
}
