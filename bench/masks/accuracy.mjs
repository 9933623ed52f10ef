// Measures the built-in masks' misses and false hits on public data, which is not in this repository.
// Usage: npm run build && node bench/masks/accuracy.mjs FOLDER
// FOLDER holds clones of these repositories on GitHub, which the docs' figures used at these commits:
// microsoft/presidio-research (7622dec), praetorian-inc/noseyparker (2e6e7f36),
// logpai/loghub (dd61d09) and openai/grade-school-math (3101c7d).
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { masksOf } from '../../dist/rules/masks/masks.js';
import { REACH, TextStream } from '../../dist/rules/masks/text-stream.js';
import { Pacer } from '../../dist/rules/masks/work.js';

const [folder] = process.argv.slice(2);
if (!folder) {
  console.error('Name the folder that holds the data. The top of this file says what that is.');
  process.exit(1);
}

function filesIn(path, ending) {
  const names = readdirSync(join(folder, path), { recursive: true });
  const wanted = names.filter((name) => name.endsWith(ending));
  return wanted.map((name) => readFileSync(join(folder, path, name), 'utf8'));
}

async function matchesIn(text, mask) {
  const stream = new TextStream(masksOf([mask]), REACH.whole);
  const settled = await new Pacer('bench').run(stream.push(text, true));
  return settled.flatMap((each) => each.spans.map(({ start, end }) => each.text.slice(start, end)));
}

// A labelled value counts as found only if all of it is masked.
const sentences = JSON.parse(filesIn('presidio-research/data', 'synth_dataset_v2.json')[0]);
const LABELS = { card: 'CREDIT_CARD', email: 'EMAIL_ADDRESS', secret: undefined };
for (const [mask, label] of Object.entries(LABELS)) {
  const [missed, falseHits] = [[], []];
  let labelled = 0;
  for (const { full_text: text, spans } of sentences) {
    const values = spans
      .filter((span) => span.entity_type === label)
      .map((span) => span.entity_value);
    const matches = await matchesIn(text, mask);
    labelled += values.length;
    missed.push(...values.filter((value) => !matches.includes(value)));
    falseHits.push(...matches.filter((match) => !values.some((value) => match.includes(value))));
  }
  console.log(`${mask} in ${sentences.length} sentences: missed ${missed.length} of ${labelled}`);
  console.log({ missed, falseHits });
}

// These examples do not say where their secret is, so one counts as found if anything is masked.
const kinds = filesIn('noseyparker/crates/noseyparker/data/default/builtin/rules', '.yml')
  .flatMap((text) => parse(text).rules)
  .filter(({ categories = [] }) => categories.includes('secret'));
const byKind = {};
let [found, examples] = [0, 0];
for (const kind of kinds) {
  const results = await Promise.all(kind.examples.map((text) => matchesIn(String(text), 'secret')));
  const count = results.filter((matches) => matches.length > 0).length;
  byKind[kind.name] = `${count}/${results.length}`;
  found += count;
  examples += results.length;
}
console.log(`secret: missed ${examples - found} of ${examples} examples of ${kinds.length} kinds`);
console.log(JSON.stringify(byKind));

// Nothing here is labelled, so each distinct match is printed, to be judged by eye.
const UNLABELLED = {
  logs: filesIn('loghub', '_2k.log'),
  arithmetic: ['train', 'test'].flatMap((name) => filesIn('grade-school-math', `/${name}.jsonl`)),
};
for (const [name, files] of Object.entries(UNLABELLED)) {
  const lines = files.flatMap((text) => text.split('\n')).filter(Boolean);
  for (const mask of Object.keys(LABELS)) {
    const matches = await matchesIn(lines.join('\n'), mask);
    const distinct = [...new Set(matches)];
    console.log(`${mask} in ${lines.length} lines of ${name}: ${matches.length} matches`);
    console.log(JSON.stringify(distinct.slice(0, 60)), `(${distinct.length} distinct)`);
  }
}
