// Reads a zod schema as its user sees it. zod's own toJSONSchema cannot: it knows nothing of what
// a preprocess step accepts, and cannot represent a Map.

/** The schema that this one wraps, on the side that says most about what may be written. */
function innerOf({ def }) {
  if (def.type !== 'pipe') return def.innerType;
  return def.out.def.type === 'transform' ? def.in : def.out;
}

export function inspect(schema) {
  const layers = [];
  for (let layer = schema; layer; layer = innerOf(layer)) layers.push(layer);
  const find = (...types) => layers.find(({ def }) => types.includes(def.type));
  const meta = (key) => layers.map((layer) => layer.meta()?.[key]).find(Boolean);
  const core = layers.at(-1);
  return {
    core,
    type: core.def.type,
    title: meta('title'),
    description: meta('description'),
    defaultValue: find('default', 'prefault')?.def.defaultValue,
    isOptional: find('optional', 'default', 'prefault') !== undefined,
    isNullable: find('nullable') !== undefined,
    /** For a list, this means that a single value is accepted too. */
    isPreprocessed: layers.some(({ def }) => def.in?.def.type === 'transform'),
    /** Whether it is `other`, however it has been wrapped or described. */
    is: (other) => layers.some(({ def }) => def === other.def),
  };
}

/** A key's default as people write it, or undefined if it has none worth showing. */
export function writtenDefault({ defaultValue, title }) {
  if (typeof defaultValue === 'object') return undefined;
  const isMilliseconds = typeof defaultValue === 'number' && title?.startsWith('duration');
  return isMilliseconds ? `${defaultValue / 1000}s` : defaultValue;
}
