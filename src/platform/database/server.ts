import { existsSync } from 'node:fs';
import pg from 'pg';
import { UserError } from '../errors.js';
import type { Log } from '../telemetry/log.js';
import { createPool, STARTING, type PoolShape, type DatabaseTarget } from './pools.js';

const OLDEST_VERSION = 15;
const CHECK: PoolShape = { max: 2, connectMs: 10_000, statementMs: 10_000, name: STARTING };

// Where OpenSSL, and so psql, finds the system's authorities: Debian, Red Hat, Alpine and macOS.
const SYSTEM_AUTHORITIES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/cert.pem',
];
const UNKNOWN_AUTHORITY = /^(UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)|(DEPTH_ZERO_)?SELF_SIGNED)/;

export interface ServerFacts {
  version: number;
  encoding: string;
  isReadOnly: boolean;
  hasFsync: boolean;
  user: string;
  database: string;
  mayCreateTables: boolean;
  mayCreateSchemas: boolean;
  isPooledByTransaction: boolean;
}

export function serverAt(databaseUrl: string, variables = process.env): DatabaseTarget {
  const parameters = new URLSearchParams(/\?(.*)/.exec(databaseUrl)?.[1]);
  const schema = parameters.get('schema');
  if (schema !== null && schema !== 'public') {
    throw new UserError(
      'DATABASE_URL names a schema, but Ostiary keeps its tables in "public". ' +
        'Remove the parameter and give Ostiary a database of its own.',
    );
  }
  // Of two parameters with one name, the driver takes the later.
  const connectionString = Object.entries(tlsParameters(parameters, variables)).reduce(
    (url, [name, value]) => `${url}${url.includes('?') ? '&' : '?'}${name}=${encodeURI(value)}`,
    databaseUrl,
  );
  return { address: { connectionString }, isEmbedded: false };
}

/**
 * Puts psql's TLS settings in the driver's terms, with one difference: psql's `require` and
 * `prefer` take any certificate, and would hand the password to whoever intercepts the connection.
 */
function tlsParameters(given: URLSearchParams, variables: NodeJS.ProcessEnv) {
  const authority = given.get('sslrootcert') || variables.PGSSLROOTCERT;
  const mode = given.get('sslmode') || variables.PGSSLMODE;
  const parameters: Record<string, string> = {};
  if (!mode && !given.has('sslrootcert') && authority !== 'system') return parameters;
  if (mode === 'disable') return { sslmode: mode, sslrootcert: '' };

  if (authority === 'system') {
    // With none of these files, Node's own list is used.
    parameters.sslrootcert = variables.SSL_CERT_FILE || (SYSTEM_AUTHORITIES.find(existsSync) ?? '');
  } else if (authority) {
    parameters.sslrootcert = authority;
    // Only a private authority makes it safe to skip the host's name.
    if (mode === 'verify-ca') return { ...parameters, sslmode: mode, uselibpqcompat: 'true' };
  }
  const isWaived = mode === 'no-verify' || given.get('uselibpqcompat') === 'true';
  return { ...parameters, sslmode: isWaived && mode ? mode : 'verify-full' };
}

/** Throws a UserError if the driver cannot use the URL or the files that it names. Stays offline. */
export function checkUrl(databaseUrl: string): void {
  const { address } = serverAt(databaseUrl);
  try {
    new pg.Client(address);
  } catch (error) {
    throw new UserError(connectionProblem(error as NodeJS.ErrnoException));
  }
}

/** Connects, and refuses a server that cannot hold Ostiary's data. */
export async function checkServer(target: DatabaseTarget, log: Log): Promise<void> {
  const pool = createPool(target, CHECK, log);
  let facts: ServerFacts;
  try {
    const isPooledByTransaction = !target.isEmbedded && (await sharesSessions(pool));
    facts = { ...(await readFacts(pool)), isPooledByTransaction };
  } catch (error) {
    throw new UserError(connectionProblem(error as NodeJS.ErrnoException));
  } finally {
    await pool.end();
  }
  assertSuitable(facts);
  if (!facts.hasFsync) {
    log.warn({}, 'PostgreSQL runs with fsync off, so a power cut can lose acknowledged calls');
  }
}

/**
 * Whether two open connections fail to keep a server process each. A pooler that reuses the last
 * process gives them the same one, and a pooler that takes turns changes it between statements.
 */
async function sharesSessions(pool: pg.Pool): Promise<boolean> {
  const clients: pg.PoolClient[] = [];
  const processes = [new Set<number>(), new Set<number>()] as const;
  try {
    while (clients.length < 2) clients.push(await pool.connect());
    for (const turn of [0, 0, 1, 1, 0, 1, 1, 0] as const) {
      const { rows } = await clients[turn]!.query<{ id: number }>('SELECT pg_backend_pid() AS id');
      processes[turn].add(rows[0]!.id);
    }
  } finally {
    for (const client of clients) client.release();
  }
  const [first, second] = processes;
  return first.size > 1 || second.size > 1 || [...first].some((id) => second.has(id));
}

async function readFacts(pool: pg.Pool) {
  const { rows } = await pool.query<Omit<ServerFacts, 'isPooledByTransaction'>>(`
    SELECT current_setting('server_version_num')::int / 10000 AS version,
           current_setting('server_encoding') AS encoding,
           current_setting('transaction_read_only')::boolean AS "isReadOnly",
           current_setting('fsync')::boolean AS "hasFsync",
           quote_ident(current_user) AS user, quote_ident(current_database()) AS database,
           has_schema_privilege('public', 'CREATE') AS "mayCreateTables",
           has_database_privilege(current_database(), 'CREATE')
             OR to_regnamespace('bullmq') IS NOT NULL AS "mayCreateSchemas"`);
  return rows[0]!;
}

// The driver's messages name the host, user or database, and never the password.
function connectionProblem(error: NodeJS.ErrnoException): string {
  if (error.code === 'ERR_INVALID_URL' || error instanceof URIError) {
    return 'DATABASE_URL is not a valid URL. Percent-encode any of # / ? % in the password.';
  }
  const problem = `Cannot connect to the PostgreSQL server at DATABASE_URL: ${error.message || error.code}.`;
  return `${problem} ${tlsAdvice(error)}`.trim();
}

function tlsAdvice({ code = '', syscall, message }: NodeJS.ErrnoException): string {
  if (UNKNOWN_AUTHORITY.test(code)) {
    return (
      'Ostiary checks the certificate even with sslmode=require. Add sslrootcert=FILE to the URL, ' +
      "where FILE holds the certificate of your provider's authority."
    );
  }
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    return 'Use a name that the certificate lists, or sslmode=verify-ca with sslrootcert=FILE.';
  }
  if (syscall === 'open') return 'Check the files that sslrootcert, sslcert and sslkey name.';
  return message.endsWith('no encryption') ? 'To use TLS, add sslmode=verify-full to the URL.' : '';
}

export function assertSuitable(facts: ServerFacts): void {
  const { version, encoding, isReadOnly, user, database } = facts;
  if (facts.isPooledByTransaction) {
    throw new UserError(
      'DATABASE_URL leads to a pooler, such as PgBouncer, in transaction or statement mode. ' +
        'Ostiary needs a session for each connection: name the server itself, or set ' +
        'pool_mode = session.',
    );
  }
  if (version < OLDEST_VERSION) {
    throw new UserError(
      `The server at DATABASE_URL runs PostgreSQL ${version}; Ostiary needs ${OLDEST_VERSION} or later.`,
    );
  }
  if (encoding !== 'UTF8') {
    throw new UserError(
      `The database at DATABASE_URL is encoded as ${encoding}; Ostiary needs UTF8. ` +
        "Create one with: CREATE DATABASE ostiary ENCODING 'UTF8' TEMPLATE template0",
    );
  }
  if (isReadOnly) {
    throw new UserError('The database at DATABASE_URL is read-only. Name the primary server.');
  }
  const grants = [
    facts.mayCreateTables ? '' : ` GRANT USAGE, CREATE ON SCHEMA public TO ${user};`,
    facts.mayCreateSchemas ? '' : ` GRANT CREATE ON DATABASE ${database} TO ${user};`,
  ].join('');
  if (grants) {
    throw new UserError(
      `Cannot set up the database at DATABASE_URL: permission denied, as another role owns ` +
        `${facts.mayCreateTables ? 'it' : 'its schema "public"'}. ` +
        `As that role, run this in the database ${database}:${grants}`,
    );
  }
}
