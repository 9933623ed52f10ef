// The admin API, from ROUTES. A shape that several routes share is written out once.
import * as api from '../../dist/contract/schemas/index.js';
import { inspect } from './inspect.mjs';
import { code, codeList, linkTo } from './markdown.mjs';

// A shape that contains another comes before it, as the first that fits is used. Those of
// requests come before Plan, and those of replies from there on.
const SHAPES = Object.entries({
  'Call filters': api.callsQuery.shape,
  Paging: api.paging,
  Period: api.timeRange,
  'Feed position': api.feedQuery.shape,
  'New override': api.overrideBody.shape,
  Plan: api.plan.shape,
  Account: api.account.shape,
  Limit: api.limitInForce.shape,
  Override: api.override.shape,
  'New key': api.newKey.shape,
  Key: api.apiKey.shape,
  Call: api.call.shape,
  Task: api.taskSummary.shape,
  Change: api.change.shape,
});

// The page's introduction explains these, so their own descriptions are not repeated.
const VALUES = [
  [api.amount, 'amount'],
  [api.timestamp, 'time'],
  [api.pastTime, 'time'],
  [api.endTime, 'time'],
  [api.a2aTask, 'object'],
  [api.reason, ''],
];
const EXPLAINED = VALUES.map(([schema]) => inspect(schema).description);

/** The type's name, which is empty for text, and the fields under it. */
function typeOf(schema) {
  const { core, type, is } = inspect(schema);
  const known = VALUES.find(([value]) => is(value));
  if (known) return { name: known[1] };
  if (type === 'array') {
    const item = typeOf(core.element);
    return { ...item, name: item.name ? `list of ${item.name}` : 'list' };
  }
  if (type === 'object') {
    const [shared] = SHAPES.find(([, shape]) => shape === core.shape) ?? [];
    return shared ? { name: linkTo(shared) } : { name: '', fields: core.shape };
  }
  if (type === 'enum') return { name: codeList(core.options) };
  if (type === 'union') {
    return {
      name: core.options.map((option) => typeOf(option).name || inspect(option).type).join(' or '),
    };
  }
  return { name: { number: 'number', boolean: 'boolean', record: 'object' }[type] ?? '' };
}

/** `shape` has every field of `shared`, and most of them unchanged. */
function contains(shape, shared) {
  const names = Object.keys(shared);
  const unchanged = names.filter((name) => shape[name] === shared[name]);
  return names.every((name) => name in shape) && unchanged.length > names.length / 2;
}

function fieldOf(name, schema, isInput) {
  const { core, type, description, defaultValue, isOptional, isNullable } = inspect(schema);
  const { name: typeName, fields } = typeOf(schema);
  const isBounded = isInput && type === 'number' && core.maxValue < Number.MAX_SAFE_INTEGER;
  const notes = [
    typeName,
    isBounded && `up to ${core.maxValue}`,
    defaultValue !== undefined && `default ${code(defaultValue)}`,
    isInput && !isOptional && 'required',
  ].filter(Boolean);
  const label = code(name + (!isInput && (isOptional || isNullable) ? '?' : ''));
  const isExplained = EXPLAINED.includes(description) || description?.startsWith('One or more of');
  return {
    label: notes.length > 0 ? `${label} (${notes.join('; ')})` : label,
    description: isExplained ? undefined : description,
    fields,
  };
}

/** Neighbours with one description, such as three percentiles, become one entry. */
function mergeAlike(fields) {
  const merged = [];
  for (const field of fields) {
    const last = merged.at(-1);
    const isAlike = field.description && field.description === last?.description;
    if (isAlike) last.label += `, ${field.label}`;
    else merged.push({ ...field });
  }
  return merged;
}

/**
 * A list item for `shape`. Fields that need no explanation share its first line. `explained` holds
 * the fields that this section has described already.
 */
function linesOf(heading, shape, { isInput, shapes = SHAPES, explained = new Set() }) {
  const rest = { ...shape };
  const brief = [];
  for (const [name, shared] of shapes) {
    if (!contains(rest, shared)) continue;
    brief.push(linkTo(name));
    for (const key of Object.keys(shared)) if (rest[key] === shared[key]) delete rest[key];
  }

  const detailed = [];
  for (const [name, schema] of Object.entries(rest)) {
    const field = fieldOf(name, schema, isInput);
    const identity = `${name} ${field.description}`;
    if (field.fields || (field.description && !explained.has(identity))) detailed.push(field);
    else brief.push(field.label);
    explained.add(identity);
  }

  const nested = mergeAlike(detailed).flatMap(({ label, description, fields }) => {
    if (!fields) return [`- ${label}: ${description}`];
    const text = description ? `${label}: ${description} Fields:` : `${label}:`;
    return linesOf(text, fields, { isInput, explained });
  });
  return [`- ${heading} ${brief.join(', ')}`, ...nested.map((line) => `  ${line}`)];
}

function blocksOf({ method, path, summary, adminOnly, isTagged, params, query, body, response }) {
  const described = Object.entries(params?.shape ?? {}).filter(([, part]) => part.description);
  const parts = [
    ['Path:', Object.fromEntries(described), true],
    ['Query:', query.shape, true],
    ['Body:', body ? inspect(body).core.shape : {}, true],
    ['Reply:', response.shape, false],
  ].filter(([, shape]) => Object.keys(shape).length > 0);
  const tag = method === 'GET' ? 'Has an `ETag`.' : 'Takes `If-Match`.';
  return [
    `### ${code(`${method} ${path}`)}`,
    `${summary}. Role: ${adminOnly ? 'admin' : 'auditor'}. ${isTagged ? tag : ''}`,
    parts.flatMap(([heading, shape, isInput]) => linesOf(heading, shape, { isInput })).join('\n'),
  ];
}

export function adminApiPage() {
  const firstReply = SHAPES.findIndex(([name]) => name === 'Plan');
  const shapes = SHAPES.flatMap(([name, shape], index) => [
    `### ${name}`,
    linesOf('Fields:', shape, {
      isInput: index < firstReply,
      shapes: SHAPES.slice(index + 1),
    }).join('\n'),
  ]);
  return ['## Routes', ...Object.values(api.ROUTES).flatMap(blocksOf), '## Shapes', ...shapes];
}
