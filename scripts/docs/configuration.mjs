// The keys of ostiary.yaml, as one table for the top level and one for each large group of keys.
import { fileSchema } from '../../dist/catalog/file/file-schema.js';
import { costSchema, measuredCost } from '../../dist/contract/costs.js';
import { inspect, writtenDefault } from './inspect.mjs';
import { code, codeList, table } from './markdown.mjs';

const SECTIONS = ['skills', 'services', 'auth', 'operators', 'webhooks'];

function typeOf(schema) {
  const { core, type, title, is } = inspect(schema);
  if (title) return title;
  if (is(costSchema)) return 'amount, or keys';
  if (type === 'enum') return codeList(core.options);
  if (type === 'array') return `list of ${typeOf(core.element)}`;
  if (type === 'map' || type === 'record') return 'map';
  return { object: 'keys', custom: 'keys', boolean: 'boolean', union: 'amount' }[type] ?? 'text';
}

/** The keys that may be written under a value, or under each of its entries. */
function keysUnder(schema) {
  const { core, is } = inspect(schema);
  const entry = is(costSchema) ? measuredCost : (core.valueType ?? core.element);
  return entry ? keysUnder(entry) : Object.entries(core.shape ?? {});
}

function rowsOf([name, schema], parent = '') {
  const key = inspect(schema);
  const path = parent + name;
  if (!key.description) throw new Error(`The key ${path} needs a .describe() in its schema.`);
  const shown = writtenDefault(key);
  const fallback = shown === undefined ? '' : ` Default: ${code(shown)}.`;
  const meaning = key.description + (key.isOptional ? fallback : ' Required.');
  const row = [code(path), typeOf(schema), meaning];
  const children = SECTIONS.includes(path) ? [] : keysUnder(schema);
  return [row, ...children.flatMap((child) => rowsOf(child, `${path}.`))];
}

function tableOf(keys) {
  const rows = keys.flatMap((key) => rowsOf(key));
  return table(['Key', 'Type', 'Meaning'], rows);
}

/** A service repeats many of a skill's keys, which are only named here. */
function serviceBlocks(keys, skillKeys) {
  const skill = new Map(skillKeys);
  const isOfSkill = ([name, schema]) => skill.get(name) === schema;
  const names = (some) => codeList(some.map(([name]) => name));
  const perSkill = keysUnder(new Map(keys).get('skills'));
  const isInBoth = (key) => [keys, perSkill].every((some) => new Map(some).has(key[0]));
  return [
    'A service needs exactly one of `openapi`, `mcp` and `command`.',
    tableOf(keys.filter((key) => !isOfSkill(key))),
    `A service, and each entry of its \`skills\`, also takes these keys of a skill: ${names(perSkill.filter(isInBoth))}. ` +
      `Only the service takes ${names(keys.filter((key) => isOfSkill(key) && !isInBoth(key)))}, ` +
      `and only an entry takes ${names(perSkill.filter((key) => !isInBoth(key)))}.`,
  ];
}

export function configurationPage() {
  const top = keysUnder(fileSchema);
  const keysOf = (section) => keysUnder(new Map(top).get(section));
  const sections = SECTIONS.flatMap((section) => [
    `## Keys of ${code(section)}`,
    ...(section === 'services'
      ? serviceBlocks(keysOf(section), keysOf('skills'))
      : [tableOf(keysOf(section))]),
  ]);
  return ['## Top-level keys', tableOf(top), ...sections];
}
