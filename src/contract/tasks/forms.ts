// How operators are shown a form that a skill asked its caller to fill in.

import type { PartView } from '../schemas/index.js';

type Schema = Record<string, unknown>;

const TYPES: Schema = { string: 'text', integer: 'whole number', boolean: 'yes or no' };

const isSchema = (value: unknown): value is Schema =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
const asText = (value: unknown): string =>
  typeof value === 'string' ? value : JSON.stringify(value);
const titled = (name: unknown, title: unknown): string =>
  typeof title === 'string' && title !== name ? `${asText(name)} (${title})` : asText(name);

function choicesOf(field: Schema): string | undefined {
  if (Array.isArray(field.enum)) return field.enum.map(asText).join(', ');
  const options = field.oneOf ?? field.anyOf;
  if (!Array.isArray(options)) return undefined;
  const choices = options.filter(isSchema).map((option) => titled(option.const, option.title));
  return choices.join(', ');
}

function kindOf(field: Schema): string {
  const several = isSchema(field.items) && choicesOf(field.items);
  if (several) return `any of ${several}`;
  const choices = choicesOf(field);
  if (choices) return `one of ${choices}`;
  const type = asText(field.format ?? field.type ?? 'anything');
  return Object.hasOwn(TYPES, type) ? asText(TYPES[type]) : type;
}

function fieldLine(name: string, field: Schema, isRequired: boolean): string {
  const facts = [kindOf(field)];
  if (isRequired) facts.push('required');
  if (field.default !== undefined) facts.push(`${JSON.stringify(field.default)} by default`);
  const description = typeof field.description === 'string' ? ` ${field.description}` : '';
  return `• ${titled(name, field.title)}: ${facts.join('; ')}.${description}`;
}

/** A part of a question. If it is a form's schema, it becomes text with a line for each field. */
export function withFormAsText(part: PartView): PartView {
  if (part.kind !== 'data') return part;
  const { type, properties, required } = part.data;
  if (type !== 'object' || !isSchema(properties)) return part;
  const lines = Object.entries(properties).map(([name, field]) => {
    const isRequired = Array.isArray(required) && required.includes(name);
    return fieldLine(name, isSchema(field) ? field : {}, isRequired);
  });
  return {
    kind: 'text',
    text: lines.join('\n') || 'The form has no fields.',
    metadata: part.metadata,
  };
}
