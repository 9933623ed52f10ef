// An entry of `services`: where its description is, what to take from it, and its skills' keys.

import { z } from 'zod';
import { complainTo, oneOrMore } from '../../contract/schemas/common.js';
import { CALLER_FOLDER, FIELD, unfilledInCommand, usesCallerFolder } from './placeholders.js';
import { skillSchema } from './skill-schema.js';
import { flag, named, section, text } from './values.js';

const { url, protocol, method, query, tool, inputSchema, mcpName, ...defaults } =
  skillSchema.out.shape;
// A service's skills share its maxInFlight, so none can override it.
const { maxInFlight, ...overridable } = defaults;

export const SOURCES = ['openapi', 'mcp', 'command'] as const;

type WithoutDefaults<Shape extends z.ZodRawShape> = {
  [Key in keyof Shape]: z.ZodOptional<z.ZodType<z.output<Shape[Key]>>>;
};

function withoutDefaults<Shape extends z.ZodRawShape>(shape: Shape): WithoutDefaults<Shape> {
  const optional = Object.entries(shape).map(([key, schema]) => [
    key,
    z
      .optional(schema instanceof z.ZodDefault ? schema.unwrap() : schema)
      .meta({ ...z.globalRegistry.get(schema) }),
  ]);
  return Object.fromEntries(optional) as WithoutDefaults<Shape>;
}

const override = section({
  ...withoutDefaults(overridable),
  url: url
    .optional()
    .describe('With `openapi`, the base URL of an operation that is served elsewhere.'),
  inputSchema,
  mcpName,
});

const patterns = oneOrMore(text.normalize('NFC'));

const command = z
  .unknown()
  .refine((line) => typeof line !== 'string' || !line.trim().includes(' '), {
    message: 'expected a list, such as [npx, my-server, --flag], as no shell reads it',
  })
  .pipe(oneOrMore(z.string()))
  .refine(([program]) => program?.trim(), 'expected a program, and then its arguments');

export const isUrl = (place: string): boolean => /^[a-z][a-z\d+.-]+:\/\//i.test(place);

const document = text.refine(
  (place) => !isUrl(place) || url.safeParse(place).success,
  'expected a path, or an http:// or https:// URL with no spaces or credentials',
);

const shape = section({
  openapi: document
    .optional()
    .describe("An OpenAPI document: a URL, or a path from this file's folder."),
  mcp: url.optional().describe("An MCP server's URL."),
  command: command.optional().describe("A stdio MCP server's program and arguments."),
  url: url
    .optional()
    .describe("With `openapi`, the base URL. Default: the document's, unless that is a file."),
  env: z
    .record(z.string().regex(/^[^=\0]+$/, "expected a variable's name"), z.string())
    .optional()
    .describe('The variables that `command` gets.'),
  shared: flag.optional().describe('Runs one process of `command` for all callers.'),
  include: patterns
    .default([])
    .describe("The tool names or `operationId`s to offer; `'*'` matches any text."),
  exclude: patterns.default([]).describe('The names or patterns to leave out.'),
  prompts: patterns.default([]).describe("The names of an MCP server's prompts to offer."),
  resources: patterns
    .default([])
    .describe("The URIs of an MCP server's resources and templates to offer."),
  prefix: z
    .string()
    .trim()
    .optional()
    .describe("What each skill's id starts with. Default: the service's name and `_`."),
  skills: named(z.preprocess((keys) => keys ?? {}, override))
    .prefault({})
    .describe('Settings for single skills, by name or pattern.'),
  ...defaults,
});

/** Durations are in milliseconds, and header names in lower case. */
export type ServiceEntry = z.output<typeof shape>;

function checkEntry(entry: ServiceEntry, context: z.RefinementCtx): void {
  const complain = complainTo(context);
  const sources = SOURCES.filter((key) => entry[key] !== undefined);
  if (sources.length !== 1) {
    const got = sources.join(' and ') || 'none';
    complain([], `expected one of openapi, mcp and command; got ${got}`);
  }
  const beyondTools = (['prompts', 'resources'] as const).filter((key) => entry[key].length > 0);
  if (entry.include.length === 0 && (entry.openapi || beyondTools.length === 0)) {
    const unless = entry.openapi ? '' : ', or else prompts or resources';
    const expected = `expected the names to offer, or ['*'] for all of them${unless}`;
    complain(['include'], `is required; ${expected}`);
  }
  for (const key of entry.openapi ? beyondTools : []) {
    complain([key], 'goes with mcp or command only');
  }
  const urls = [
    { path: ['url'], place: entry.url },
    ...[...entry.skills].map(([name, keys]) => ({
      path: ['skills', name, 'url'],
      place: keys.url,
    })),
  ];
  for (const { path, place } of urls) {
    if (place && !entry.openapi) complain(path, 'goes with openapi only');
  }
  if (entry.openapi && !entry.url && !isUrl(entry.openapi)) {
    complain(['url'], "is required when openapi is a file; expected the service's base URL");
  }
  for (const key of ['env', 'shared'] as const) {
    if (entry[key] !== undefined && !entry.command) complain([key], 'goes with command only');
  }
  for (const key of ['command', 'env'] as const) {
    const unfilled = unfilledInCommand(Object.values(entry[key] ?? {}).join(' '));
    if (unfilled) complain([key], `nothing fills ${unfilled} here; expected only ${CALLER_FOLDER}`);
  }
  if (entry.shared && usesCallerFolder(entry)) {
    complain(['shared'], `one process for all callers cannot have ${CALLER_FOLDER}; remove either`);
  }
  const withSkills = [entry, ...entry.skills.values()];
  const headerNames = withSkills.flatMap(({ headers = {} }) => Object.keys(headers));
  if (entry.openapi && withSkills.some(({ toolErrors }) => toolErrors)) {
    complain(['toolErrors'], 'goes with mcp or command only');
  }
  const hasOauth = withSkills.some(({ oauth }) => oauth);
  if (entry.command && (headerNames.length > 0 || hasOauth)) {
    complain([], 'a command gets no headers or oauth; give it what it needs in env');
  }
  if (hasOauth && headerNames.includes('authorization')) {
    complain(['oauth'], 'sets the Authorization header; expected none in headers');
  }
  const others = (['mcp', 'openapi'] as const).map((key) => ({ path: [key], place: entry[key] }));
  for (const { path, place } of [...urls, ...others]) {
    if (place === undefined || !isUrl(place)) continue;
    const [field] = place.match(FIELD) ?? [];
    if (field) complain(path, `nothing fills ${field} here; expected its value, or \${VARIABLE}`);
    // The rules for a skill's URL and its placeholders.
    for (const { message } of skillSchema.safeParse({ url: place }).error?.issues ?? []) {
      complain(path, message);
    }
  }
}

export const serviceSchema = shape.superRefine(checkEntry, {
  when: ({ issues }) => issues.length === 0,
});
