// `npm run docs`: writes the reference pages and the JSON Schema from the built code in dist/.
// With --check it writes nothing, and fails if a file is stale.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { adminApiPage } from './admin-api.mjs';
import { commandsPage } from './commands.mjs';
import { configurationPage } from './configuration.mjs';
import { jsonSchema } from './json-schema.mjs';

const MARKER = '<!-- `npm run docs` generates the rest of this page. Edit only the text above. -->';

function withIntroduction(path, blocks) {
  const [introduction] = readFileSync(path, 'utf8').split(MARKER);
  return [path, [introduction, MARKER, ...blocks].join('\n\n')];
}

const files = [
  withIntroduction('docs/reference/configuration.md', configurationPage()),
  withIntroduction('docs/reference/admin-api.md', adminApiPage()),
  withIntroduction('docs/reference/commands.md', await commandsPage()),
  ['ostiary.schema.json', JSON.stringify(jsonSchema())],
];

for (const [path, text] of files) {
  const fresh = await format(text, { ...(await resolveConfig(path)), filepath: path });
  if (existsSync(path) && readFileSync(path, 'utf8') === fresh) continue;
  if (process.argv.includes('--check')) {
    console.error(`${path} is stale. Run "npm run docs".`);
    process.exitCode = 1;
  } else {
    writeFileSync(path, fresh);
    console.log(`Wrote ${path}.`);
  }
}
