// The admin API's requests, from ROUTES. A shape that several routes share is written out once.
// A route's own fields are only named, because the OpenAPI document explains them. Replies are left
// to it too, except for the rows that webhooks and exports carry.
import * as api from '../../dist/contract/schemas/index.js';
import { inspect } from './inspect.mjs';
import { code, codeList, linkTo } from './markdown.mjs';

// A shape that contains another comes before it, as the first that fits is used.
const SHAPES = Object.entries({
  'Call filters': api.callsQuery.shape,
  Paging: api.paging,
  Period: api.timeRange,
  'Feed position': api.feedQuery.shape,
});
const ROWS = Object.entries({ Call: api.call.shape, Change: api.change.shape });

// A longer list of values is written out only once, where a row has that field.
const MOST_VALUES_REPEATED = 8;

// The page's introduction explains these, so their own descriptions are not repeated.
const VALUES = [
  [api.amount, 'amount'],
  [api.timestamp, 'time'],
  [api.pastTime, 'time'],
  [api.endTime, 'time'],

  [api.reason, ''],
];
const EXPLAINED = VALUES.map(([schema]) => inspect(schema).description);

/** The type's name, which is empty for text. */
function typeOf(schema, isInput) {
  const { core, type, is } = inspect(schema);
  const known = VALUES.find(([value]) => is(value));
  if (known) return known[1];
  if (type === 'array') {
    const item = typeOf(core.element, isInput);
    return item ? `list of ${item}` : 'list';
  }
  if (type === 'enum') {
    const isInRow = ROWS.some(([, row]) =>
      Object.values(row).some(
        (field) => inspect(field).core.options?.join() === core.options.join(),
      ),
    );
    const isLong = core.options.length > MOST_VALUES_REPEATED;
    return isInput && isInRow && isLong ? '' : codeList(core.options);
  }
  return { number: 'number', boolean: 'boolean', record: 'object', object: 'object' }[type] ?? '';
}

/** `shape` has every field of `shared`, and most of them unchanged. */
function contains(shape, shared) {
  const names = Object.keys(shared);
  const unchanged = names.filter((name) => shape[name] === shared[name]);
  return names.every((name) => name in shape) && unchanged.length > names.length / 2;
}

function fieldOf(name, schema, isInput) {
  const { core, type, description, defaultValue, isOptional, isNullable } = inspect(schema);

  const isBounded = isInput && type === 'number' && core.maxValue < Number.MAX_SAFE_INTEGER;
  const notes = [
    typeOf(schema, isInput),
    isBounded && `up to ${core.maxValue}`,
    defaultValue !== undefined && `default ${code(defaultValue)}`,
    isInput && !isOptional && 'required',
  ].filter(Boolean);
  const label = code(name + (!isInput && (isOptional || isNullable) ? '?' : ''));
  const isExplained = EXPLAINED.includes(description) || description?.startsWith('One or more of');
  return {
    label: notes.length > 0 ? `${label} (${notes.join('; ')})` : label,
    description: isExplained ? undefined : description,
  };
}

/** A list item for `shape`. Fields that need no explanation share its first line. */
function linesOf(heading, shape, { isInput = true, shapes = SHAPES, isBrief = false } = {}) {
  const rest = { ...shape };
  const brief = [];
  for (const [name, shared] of shapes) {
    if (!contains(rest, shared)) continue;
    brief.push(linkTo(name));
    for (const key of Object.keys(shared)) if (rest[key] === shared[key]) delete rest[key];
  }

  const detailed = [];
  for (const [name, schema] of Object.entries(rest)) {
    const { label, description } = fieldOf(name, schema, isInput);
    if (description && !isBrief) detailed.push(`  - ${label}: ${description}`);
    else brief.push(label);
  }
  return [`- ${heading} ${brief.join(', ')}`, ...detailed].join('\n');
}

function blocksOf(route) {
  const { method, path, summary, isTagged, query, body } = route;

  // The page's introduction says where a write takes its reason.
  const withoutReason = (shape) => {
    const rest = { ...shape };
    delete rest.reason;
    return rest;
  };
  const parts = [
    ['Query:', withoutReason(query.shape)],
    ['Body:', body ? withoutReason(inspect(body).core.shape) : {}],
  ].filter(([, shape]) => Object.keys(shape).length > 0);
  // The page's introduction gives the usual roles.
  const roles = route.roles && api.describeRoles(route);
  const tag = method === 'GET' ? 'Has an `ETag`.' : 'Takes `If-Match`.';
  return [
    `### ${code(`${method} ${path}`)}`,
    [`${summary}.`, roles, isTagged && tag].filter(Boolean).join(' '),
    parts.map(([heading, shape]) => linesOf(heading, shape, { isBrief: true })).join('\n'),
  ];
}

export function adminApiPage() {
  return [
    '## Routes',
    ...Object.values(api.ROUTES).flatMap(blocksOf),
    '## Shared parameters',
    ...SHAPES.flatMap(([name, shape], index) => [
      `### ${name}`,
      linesOf('Fields:', shape, { shapes: SHAPES.slice(index + 1) }),
    ]),
    '## Rows',
    'Lists, exports, feeds and webhooks carry these rows.',
    ...ROWS.flatMap(([name, shape]) => [
      `### ${name}`,
      linesOf('Fields:', shape, { isInput: false, shapes: [] }),
    ]),
  ];
}
