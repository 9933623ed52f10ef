// When a value matches no branch of a union, Ajv reports an error for every branch. The caller needs
// the error of the branch that it meant.

import type { ErrorObject } from 'ajv';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { asList, asObject, ownValue } from '../../platform/json/loose-json.js';
import { stepsOf } from './input-schema.js';
import { typeOfValue } from './portable-schema.js';
import { choicesOf, applicableSchemas } from './references.js';

// A tag, such as `kind: "cat"`, says more about the branch than any number of other fields.
const WEIGHTS = { tag: 1000, knownField: 2, missingField: -1 };

/** How much a value looks like a branch. */
function likeness(root: JsonObject, branch: JsonObject, value: unknown): number {
  const members = applicableSchemas(root, [branch]);
  const types = members.flatMap(({ type = [] }) => type);
  const isNumeric = typeof value === 'number' && types.includes('integer');
  if (types.length > 0 && !types.includes(typeOfValue(value)) && !isNumeric) return -Infinity;
  if (!isJsonObject(value)) return 0;
  const required = new Set(members.flatMap((member) => asList(member.required).map(String)));
  const missing = [...required].filter((name) => !Object.hasOwn(value, name));
  let score = missing.length * WEIGHTS.missingField;
  for (const [name, field] of Object.entries(value)) {
    const schemas = members.map(({ properties }) => ownValue(asObject(properties), name));
    const declared = applicableSchemas(root, schemas);
    const choices = declared.map(choicesOf);
    if (declared.length > 0) score += WEIGHTS.knownField;
    if (choices.some((list) => list.length === 1 && list[0] === field)) score += WEIGHTS.tag;
    else if (choices.flat().includes(field)) score += WEIGHTS.knownField;
    else if (choices.some((list) => list.length === 1)) score -= WEIGHTS.tag;
  }
  return score;
}

/** Whether an error comes from one of these branches, at `steps` below the union's value. */
function comesFrom(root: JsonObject, branches: JsonObject[], error: ErrorObject, steps: string[]) {
  let schemas = applicableSchemas(root, branches);
  for (const step of steps) {
    const children = schemas.flatMap((each) => [
      ownValue(asObject(each.properties), step) ?? each.additionalProperties,
      asList(each.prefixItems)[Number(step)] ?? each.items,
      Object.values(asObject(each.patternProperties)),
    ]);
    schemas = applicableSchemas(root, children.flat());
  }
  return schemas.includes(error.parentSchema as JsonObject);
}

const isUnmatchedUnion = ({ keyword, params }: ErrorObject): boolean =>
  keyword === 'anyOf' || (keyword === 'oneOf' && !params.passingSchemas);

/** The deepest errors of the branches that the value looks most like. */
export function meantErrors(root: JsonObject, errors: ErrorObject[]): ErrorObject[] {
  const left = new Set(errors);
  // Ajv reports a union after its branches, so this goes from the outermost inwards.
  for (const union of errors.toReversed()) {
    if (!left.has(union) || !/^(any|one)Of$/.test(union.keyword)) continue;
    const branches = asList(union.schema).map(asObject);
    const scores = branches.map((branch) => likeness(root, branch, union.data));
    const best = isUnmatchedUnion(union) ? Math.max(...scores) : undefined;
    const meant = branches.filter((_, at) => scores[at] === best);
    for (const error of left) {
      if (error === union || !`${error.instancePath}/`.startsWith(`${union.instancePath}/`))
        continue;
      const steps = stepsOf(error.instancePath.slice(union.instancePath.length));
      const isOfUnion = comesFrom(root, branches, error, steps);
      if (isOfUnion && !comesFrom(root, meant, error, steps)) left.delete(error);
    }
  }
  const specific = [...left].filter((error) => !isUnmatchedUnion(error));
  const depthOf = ({ instancePath }: ErrorObject): number => stepsOf(instancePath).length;
  const [deepest = errors[0]!] = specific.toSorted((a, b) => depthOf(b) - depthOf(a));
  const beside = specific.filter((error) => error.instancePath === deepest.instancePath);
  return [...new Set([deepest, ...beside])];
}
