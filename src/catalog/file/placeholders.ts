// What the gateway fills in, for each call, in a skill's `url` and `headers`, or in a `command`.

const NAMES = [
  'caller.account',
  'caller.subject',
  'caller.client',
  'caller.plan',
  'caller.jwt',
  'task.id',
] as const;

const CLAIM = 'caller.claims.';

export type Placeholder = (typeof NAMES)[number] | `${typeof CLAIM}${string}`;

// A claim's name may be a URL, as Auth0's are, or have a colon, as Cognito's do.
const ANY_NAME = [...NAMES, `${CLAIM}[^{}\\s]+`].join('|').replaceAll('.', '\\.');
export const PLACEHOLDER = new RegExp(`\\{(${ANY_NAME})\\}`, 'g');
/** A REST skill's own `{field}`, which its caller fills. */
export const FIELD = /\{(?!caller\.|task\.)([\p{L}\p{N}_.-]+)\}/gu;
const NAME_IN_BRACES = /\{+ *([a-z_][\w.]*) *\}+/gi;
const URI_TEMPLATE_OPERATOR = /\{([+#./;?&]\w[^{}]*|\w+(\*|:\d+|(,\w+)+))\}/;
// Routers write a field as {id:int}, {id?}, {*path}, {{id}}, <int:id>, :id or [id].
const FOREIGN_SEGMENT = /[{}]|<[\w:]+>|^(:[a-z_]\w*|\[[\w.]+\])(\.|$)/i;
// A query may hold JSON or GraphQL, so only a whole value that is plainly a field counts.
const FOREIGN_IN_QUERY =
  /(?<==)(\{\{ *\w+ *\}\}|\{\w+(\?|:(int|long|float|bool|str|guid|uuid)\w*)\}|<\w+:\w+>)(?=&|$)/;
const RESERVED = /^(caller|task)\./i;

export const CALLER_JWT = '{caller.jwt}';
export const CALLER_FOLDER = '{caller.folder}';

interface Command {
  command?: string[];
  env?: Record<string, string>;
}

export function usesCallerFolder({ command = [], env = {} }: Command): boolean {
  return [...command, ...Object.values(env)].some((word) => word.includes(CALLER_FOLDER));
}

export function withCallerFolder<Service extends Command>(service: Service, path: string): Service {
  const fill = (word: string): string => word.replaceAll(CALLER_FOLDER, () => path);
  const env = Object.entries(service.env ?? {}).map(
    ([name, value]) => [name, fill(value)] as const,
  );
  return { ...service, command: service.command?.map(fill), env: Object.fromEntries(env) };
}

/** A placeholder that a command is not given. A misspelt folder would be one that all callers share. */
export function unfilledInCommand(text: string): string | undefined {
  const found = [...text.replaceAll(CALLER_FOLDER, '').matchAll(NAME_IN_BRACES)];
  return found.find(([, name = '']) => RESERVED.test(name))?.[0];
}

export function placeholdersIn(text: string): Placeholder[] {
  return [...text.matchAll(PLACEHOLDER)].map(([, name]) => name as Placeholder);
}

/** The NAME of `caller.claims.NAME`, or undefined for any other placeholder. */
export function claimNameOf(placeholder: Placeholder): string | undefined {
  return placeholder.startsWith(CLAIM) ? placeholder.slice(CLAIM.length) : undefined;
}

/** A field in another tool's syntax, which would be sent as it stands. */
function foreignField(url: string): string | undefined {
  const [path = '', ...query] = url.split(/\?(?![^{]*\})/);
  // Braces around quoted text are JSON, or a selector such as {job="api"}.
  const isForeign = (segment: string): boolean =>
    !segment.includes('"') &&
    FOREIGN_SEGMENT.test(segment.replace(FIELD, 'x').replace(PLACEHOLDER, 'x'));
  return path.split('/').find(isForeign) ?? FOREIGN_IN_QUERY.exec(query.join('?'))?.[0];
}

/**
 * Names a placeholder that a URL may not have: `{caller.jwt}`, because URLs end up in logs, or a
 * claim whose name has characters that could be read as URL syntax.
 */
export function onlyForHeaders(url: string): string | undefined {
  const name = placeholdersIn(url).find((each) => each === 'caller.jwt' || /[^\w.-]/.test(each));
  return name && `{${name}} can be sent only in headers`;
}

/** Names a misspelt placeholder. Other names in braces are text, or `withFields` a REST skill's. */
export function placeholderProblem(text: string, { withFields = false } = {}): string | undefined {
  const known = [...NAMES, `${CLAIM}NAME`].map((name) => `{${name}}`);
  for (const [written, name = ''] of text.matchAll(NAME_IN_BRACES)) {
    if (written.replace(PLACEHOLDER, '') === '' || !RESERVED.test(name)) continue;
    return `unknown placeholder ${written}; expected one of ${known.join(', ')}`;
  }
  if (!withFields) return undefined;
  const expression = URI_TEMPLATE_OPERATOR.exec(text)?.[0];
  if (expression) return `expected a plain {field}, not ${expression}; see also the key query`;
  const foreign = foreignField(text);
  return (
    foreign && `expected a plain {field}, not ${foreign}; to send that text, percent-encode it`
  );
}
