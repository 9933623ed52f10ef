// Where web frameworks put the reason for refusing a request.

import { isJsonObject, type JsonObject } from '../platform/json/json.js';
import { shortened } from './failure.js';

// A reason that was not written for callers may be a whole dump, so only its start is passed on.
const MAX_LENGTH = 1000;
const MAX_PROBLEMS = 20;
const MARKUP = /^\s*<|<\/\w+>/;
const HTML_DOCUMENT = /^\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b/i;
// What Go, Express and NestJS, Fastify, Kong and Kubernetes' ingress say of a path with no handler.
const NO_ROUTE =
  /^(404 page not found|Cannot [A-Z]+ \/\S*|Route [A-Z]+:\S+ not found|no Route matched with those values|default backend - 404)$/;

// Each list is in order of preference.
const SUMMARIES = [
  'detail',
  'message',
  'msg',
  'error_description',
  'errorMessage',
  'error_message',
  'defaultMessage',
  'error',
  'reason',
  'title',
  'description',
];
const PROBLEM_LISTS = ['errors', 'detail', 'message', 'issues', 'invalid-params', 'violations'];
const PLACES = ['field', 'loc', 'path', 'pointer', 'propertyPath', 'instancePath', 'param', 'name'];

const isWords = (value: unknown): value is string =>
  typeof value === 'string' && value.trim() !== '';

function firstWords(source: JsonObject, keys: string[]): string | undefined {
  return keys.map((key) => source[key]).find(isWords);
}

function joined(pieces: unknown[], separator: string): string | undefined {
  return pieces.filter(isWords).join(separator) || undefined;
}

/** An item of a list of problems: some text, or an object with the field and what is wrong. */
function problemOf(item: unknown): unknown {
  if (!isJsonObject(item)) return item;
  const words = firstWords(item, [...SUMMARIES, 'code']);
  const place = PLACES.map((key) => item[key]).find((each) => isWords(each) || Array.isArray(each));
  return words && joined([[place].flat().join('.'), words], ': ');
}

/** A list of problems, or a map from each field to its own. */
function problemsIn(value: unknown): string | undefined {
  if (Array.isArray(value)) return joined(value.slice(0, MAX_PROBLEMS).map(problemOf), '; ');
  if (!isJsonObject(value)) return undefined;
  const problems = Object.entries(value)
    .slice(0, MAX_PROBLEMS)
    .map(([field, own]) => {
      const words = problemsIn([own].flat());
      return words && joined([field, words], ': ');
    });
  return joined(problems, '; ');
}

function reasonInJson(body: unknown): string | undefined {
  if (!isJsonObject(body)) return problemsIn([body].flat());
  const wrapped = [body.error, body.detail, body.errors].find(isJsonObject);
  if (wrapped && isWords(wrapped.message)) return reasonInJson(wrapped);
  const problems = PROBLEM_LISTS.map((key) => problemsIn(body[key])).find(isWords);
  const reason = joined([firstWords(body, SUMMARIES), problems], ': ');
  if (reason || wrapped) return reason ?? reasonInJson(wrapped);
  // Django and Rails answer with nothing but each field's list of problems.
  return Object.values(body).every(Array.isArray) ? problemsIn(body) : undefined;
}

/** Whether a proxy or web server wrote this refusal, so that the service never saw the input. */
export function isServersOwnPage(type: string, text: string, json: unknown): boolean {
  if (json !== undefined)
    return isJsonObject(json) && isWords(json.message) && NO_ROUTE.test(json.message);
  // Express labels even a handler's plain words as HTML, so the type alone does not tell.
  const isHtml = HTML_DOCUMENT.test(text) || (/html/i.test(type) && MARKUP.test(text));
  return isHtml || NO_ROUTE.test(text.trim());
}

/** The reason in a body, if it has one. `json` is undefined unless the text is JSON. */
export function reasonIn(text: string, json: unknown): string | undefined {
  // An error page is for a browser, and may hold a stack trace.
  const plain = MARKUP.test(text) ? undefined : text.trim();
  const reason = json === undefined ? plain : reasonInJson(json);
  return reason && shortened(reason, MAX_LENGTH);
}
