// Decides whether a caller may read what a tool says with `isError`. The official servers report
// any exception that way, so the words range from "no such page" to a database's password.
//
// Every repetition in these patterns is bounded, so matching takes linear time.

import { stripVTControlCharacters } from 'node:util';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { stringifyJson, type JsonObject } from '../../platform/json/json.js';
import { passedMeta } from '../../wire/mcp/result-fields.js';
import type { Exchange } from '../transport/exchange.js';
import { HiddenRejection, SkillRejection, type SkillFailure } from '../failure.js';

// A failed call may be free, so what it stores is kept small.
const MAX_META_LENGTH = 16_384;

const STACK_TRACES = [
  // JavaScript
  /\bat (?:async )?(?:[^\n()]{1,120} \()?(?:file:|node:|https?:|webpack|\/|[A-Z]:\\|[\w./-]{1,100}\.[cm]?[jt]sx?\b)[^\n()]{0,200}:\d{1,7}:\d/,
  // Python
  /Traceback \(most recent call last\)|File "[^"\n]{1,200}", line \d/,
  // Java, Kotlin and Scala
  /\bat [\w$./<>]{1,200}\((?:[\w$]{1,80}\.(?:java|kt|scala|groovy|clj):\d|Native Method|Unknown Source)/,
  // .NET
  /\bat \w{1,60}\.[\w.`<>+|[\]]{1,200}\([^\n()]{0,200}\) in |(?: {3}|\t)at \w{1,60}\.[\w.`<>+|[\]]{1,200}\(|End of (?:inner exception )?stack trace/,
  // Go
  /\bgoroutine \d{1,9} \[|\.go:\d{1,7} \+0x|\t\/\S{1,200}\.go:\d|\bpanic: |\bruntime error: (?:invalid memory|index out)/,
  // Rust
  /\bpanicked at |\b[Ss]tack backtrace:/,
  // Ruby, PHP, Elixir, Dart, Perl and Lua
  /\.rb:\d{1,7}:in |\.php(?:\(\d{1,7}\): | on line \d|:\d)|\.exs?:\d{1,7}: |\.dart:\d{1,7}:\d|\.p[lm] line \d|stack traceback:/,
  // C and C++
  /#\d{1,3} {1,4}0x[\da-f]{6}/,
];

const NETWORK_ERRORS = [
  /\b(?:WSA)?E(?:CONN(?:REFUSED|RESET|ABORTED)|TIMEDOUT|NOTFOUND|(?:HOST|NET)(?:UNREACH|DOWN)|ADDR(?:INUSE|NOTAVAIL)|PIPE|AI_[A-Z]{4,8})\b/,
  /\bconnection (?:refused|reset|timed out|aborted)|actively refused|forcibly closed|broken pipe|socket hang up/i,
  /no route to host|network is unreachable|no such host\b|getaddrinfo|name or service not known|nodename nor servname|failure in name resolution/i,
  /could(?: not|n't) (?:resolve|translate) host|no address associated with hostname|cannot connect to host |failed to connect to \S{1,255} port \d/i,
  /\b(?:dial|read|write) (?:tcp|udp|unix)[46]? |\bi\/o timeout|tcp connect error|all connection attempts failed/i,
  /HTTPS?ConnectionPool\(|\bjava\.net\.\w{1,40}Exception|\bSocketException|\bConnect(?:ion)?(?:Refused|Reset)?Error\b|\bUND_ERR_|(?:^|: )fetch failed$/,
];

const INTERNAL_ADDRESSES = [
  // Private, loopback and link-local IPv4. A version number can look the same.
  /(?<![\w.]|version:? )(?:(?:10|127)\.\d{1,3}|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\.\d{1,3}\.\d{1,3}(?!\.?\d)/i,
  /\b0\.0\.0\.0:\d|\[::1?\]:\d|(?<![\w:[])::1(?![\w\]])|(?<![\w:])(?:f[cd][\da-f]{2}|fe80):[\da-f]{0,4}:/i,
  /\blocalhost\b|\.svc\.cluster\b|\w\.(?:internal|intranet|localdomain|home\.arpa)(?![\w-]|\.\w)/i,
  // These endings are also those of files, such as .env.local, so they count only in an address.
  /\w\.(?:local|lan|corp|svc|consul):\d{2}|:\/\/[\w.-]{1,200}\.(?:local|lan|corp|svc|consul)(?![\w-]|\.\w)/i,
  // A host without a domain: in a URL, or with the port of a well-known database or queue.
  /\b(?:https?|wss?|grpcs?|tcp):\/\/[a-z][\w-]{0,62}(?::\d|[/'")])/i,
  /[a-z\d]:(?:5432|3306|6379|27017|1433|9200|5672|9092|11211)\b|\bunix:\/|\/[\w.-]{1,80}\.sock\b/i,
];

const CONNECTION_STRINGS = [
  /\b(?:postgres(?:ql)?|mysql|mariadb|mongodb|rediss?|amqps?|mssql|sqlserver|oracle|sqlite3?|clickhouse|neo4j|bolt|nats|ldaps?)(?:\+\w{1,20})?:\/\/|\bjdbc:\w/i,
  /:\/\/[^\s/:@]{0,100}:[^\s/@]{1,200}@/,
  /\b(?:password|pwd|AccountKey|SharedAccessKey|Data Source|Initial Catalog|dbname)=\S/i,
  // HTTP clients quote the URL or the headers of a request that failed, with the server's own key.
  /[?&](?:api[_-]?key|key|appid|(?:access_|auth_)?token|(?:client_)?secret)=[\w.~%+-]{16}|\bBearer [\w.~+/-]{20}/i,
];

const DATABASE_ERRORS = [
  /\bSQLSTATE\b|\bSQLITE_[A-Z]{4}|\bORA-\d{5}|\bER_[A-Z]{3,20}_[A-Z]|\bE11000\b|\bWRONG(?:TYPE|PASS)\b|\bNOAUTH\b|\bpq: |\b\d{4} \((?:\d\d|HY)[\dA-Z]{3}\):/,
  // The names of drivers and of their exceptions
  /\b(?:psycopg2?|asyncpg|sqlalchemy|sqlite3|pymysql|pymongo|pyodbc)\.\w|\b(?:Operational|Integrity|Programming|Database|Postgres|Sqlite|QueryFailed)Error\b/,
  /(?:SQL|Sql|Npgsql|Postgres|PDO)\w{0,40}Exception\b|\b(?:Mongo|Sequelize|PrismaClient)\w{0,40}Error\b|Invalid `prisma\.|\b(?:PG|ActiveRecord|Mysql2)::/,
  // PostgreSQL
  /password authentication failed|pg_hba\.conf|too many clients|deadlock detected|syntax error at (?:or near|end of input)|invalid input syntax for|canceling statement due to/i,
  /\b(?:relation|column|database|role|schema) "[^"\n]{1,130}"(?: of relation \S{1,70})? does not exist|violates (?:(?:unique|foreign key|not-null|check|exclusion) constraint|row-level security)|permission denied for (?:table|relation|schema|database)|in a read-only transaction/i,
  /\b(?:column \w{1,63}\.\w{1,63}|function [\w.]{1,130}\([^\n)]{0,200}\)|operator) does not exist|\brelation \S{1,130} already exists|value too long for type|must appear in the GROUP BY/,
  // MySQL, SQLite and SQL Server
  /error in your SQL syntax|(?:access denied|login failed) for user '|Table '[^'\n]{1,130}' doesn't exist|Unknown column '[^'\n]{1,130}' in '|Duplicate entry '[^\n]{0,200}' for key|MySQL server|Lock wait timeout/i,
  /no such (?:table|column|function): |has no column named|(?:UNIQUE|NOT NULL|CHECK|FOREIGN KEY) constraint failed|database is locked|unable to open database|": syntax error|Invalid (?:object|column) name '|Incorrect syntax near/i,
];

const INSIDES = [
  ...STACK_TRACES,
  ...NETWORK_ERRORS,
  ...INTERNAL_ADDRESSES,
  ...CONNECTION_STRINGS,
  ...DATABASE_ERRORS,
];

const ESCAPED_SPACES: Record<string, string> = { n: '\n', r: '\r', t: '\t' };

/** An error is often coloured, or quoted inside JSON, where "\t" runs into the word after it. */
function plainText(words: string): string {
  return stripVTControlCharacters(words).replace(
    /\\{1,4}([nrt"/])/g,
    (_escape, character: string) => ESCAPED_SPACES[character] ?? character,
  );
}

export function showsInsides(words: string): boolean {
  // The words are also checked as they are, because a Windows path can look like an escape.
  const forms = new Set([words, plainText(words)]);
  return [...forms].some((text) => INSIDES.some((pattern) => pattern.test(text)));
}

export function toolError(
  words: string,
  { toolErrors }: SkillConfig,
  detail = 'the tool answered with isError',
): SkillFailure {
  const rejection = new SkillRejection(detail, words);
  // The reason is cut to a length, and what is cut off needs no check.
  const isHidden = toolErrors ? toolErrors === 'fault' : showsInsides(rejection.reason);
  return isHidden ? new HiddenRejection(detail).withCause(words) : rejection;
}

/** An `isError` result's `_meta`, unless it shows what the result's words would not be allowed to. */
export function shownErrorMeta(
  result: JsonObject,
  { toolErrors }: SkillConfig,
  exchange: Exchange,
): JsonObject | undefined {
  const meta = passedMeta(result._meta);
  const json = stringifyJson(meta ?? {});
  if (json.length > MAX_META_LENGTH || exchange.withoutCredentials(json) !== json) return undefined;
  return !toolErrors && showsInsides(json) ? undefined : meta;
}
