import { execFileSync } from 'node:child_process';
import { chownSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkServer, serverAt } from '../../src/platform/database/server.js';
import { open, silentLog } from '../support/databases.js';
import { describeIfInstalled } from '../support/installed.js';
import { PASSWORD, Postgres, POSTGRES, queryOnce } from '../support/postgres.js';

describeIfInstalled(POSTGRES, 'a managed server', () => {
  const postgres = new Postgres();
  const file = (name) => join(postgres.folder, name);
  const asSuperuser = (sql, database = 'postgres') => queryOnce(postgres.urlOf(database), sql);
  const urlOf = (user, database) => postgres.urlOf(database).replace('//ostiary', `//${user}`);

  function certify(name, flags = '') {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
    const command = `req -x509 -days 2 -subj /CN=${name} ${key} -out ${name}.crt ${flags}`;
    execFileSync('openssl', command.trim().split(' '), { cwd: postgres.folder, stdio: 'pipe' });
  }

  beforeAll(async () => {
    await postgres.start();
    certify('authority');
    certify('stranger');
    certify('server', '-CA authority.crt -CAkey authority.key -addext subjectAltName=IP:127.0.0.1');
    const { uid, gid } = postgres.options;
    if (uid) chownSync(file('server.key'), uid, gid);
    const tls = { ssl: 'on', ssl_cert_file: file('server.crt'), ssl_key_file: file('server.key') };
    Object.assign(postgres.settings, tls);
    await postgres.restart();
    await asSuperuser(`SET password_encryption = 'scram-sha-256';
      CREATE ROLE admin LOGIN CREATEDB CREATEROLE PASSWORD '${PASSWORD}'`);
  });
  afterAll(() => postgres.destroy());

  /** The certificate names 127.0.0.1, and not localhost. */
  async function outcomeOf(parameters, variables = {}) {
    const inFolder = (text) => text.replace(/\w+\.crt/, file);
    const entries = Object.entries(variables).map(([name, value]) => [name, inFolder(value)]);
    const url = `${postgres.urlOf('postgres')}?${inFolder(parameters)}`;
    try {
      const target = serverAt(url, Object.fromEntries(entries));
      await checkServer(target, silentLog);
      const sql = 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
      const [{ ssl }] = await queryOnce(target.address.connectionString, sql);
      return ssl ? 'encrypted' : 'plain';
    } catch (error) {
      return error.message;
    }
  }

  const UNKNOWN = /Add sslrootcert=FILE/;
  const MISNAMED = /or sslmode=verify-ca/;

  test.each([
    ['', {}, /^plain$/],
    ['sslmode=disable&sslrootcert=system', {}, /^plain$/],
    ['sslmode=require', {}, UNKNOWN],
    ['sslmode=verify-ca', {}, UNKNOWN],
    ['sslmode=no-verify', {}, /^encrypted$/],
    ['sslmode=require&uselibpqcompat=true', {}, /^encrypted$/],
    ['sslmode=require&sslrootcert=authority.crt', {}, /^encrypted$/],
    ['sslmode=verify-full&sslrootcert=authority.crt', {}, /^encrypted$/],
    ['sslmode=verify-ca&sslrootcert=stranger.crt', {}, UNKNOWN],
    ['sslmode=verify-ca&sslrootcert=authority.crt&host=localhost', {}, /^encrypted$/],
    ['sslmode=verify-full&sslrootcert=authority.crt&host=localhost', {}, MISNAMED],
    ['sslmode=verify-full&sslrootcert=absent.crt', {}, /absent\.crt.*files that sslrootcert/],
    ['', { PGSSLMODE: 'verify-full', PGSSLROOTCERT: 'authority.crt' }, /^encrypted$/],
    ['sslrootcert=system', {}, UNKNOWN],
    ['sslrootcert=system', { SSL_CERT_FILE: 'authority.crt' }, /^encrypted$/],
    [
      'sslrootcert=system&sslmode=verify-ca&host=localhost',
      { SSL_CERT_FILE: 'authority.crt' },
      MISNAMED,
    ],
  ])('TLS with "%s" and %j', async (parameters, variables, expected) => {
    expect(await outcomeOf(parameters, variables)).toMatch(expected);
  });

  test('the documented set-up works for an admin who is no superuser', async () => {
    const [, script] = /## PostgreSQL\n.*?```sql\n(.*?)```/s.exec(
      readFileSync('docs/reference/deploying.md', 'utf8'),
    );
    const statements = script.replaceAll('ostiary', 'gateway').replace('…', PASSWORD);
    for (const statement of statements.split(';').slice(0, -1)) {
      await queryOnce(urlOf('admin', 'postgres'), statement);
    }
    const database = await open({ databaseUrl: urlOf('gateway', 'gateway') });
    expect(await database.prisma.account.count().finally(() => database.close())).toBe(0);
  });

  test.each([
    ['tenant', 'OWNER tenant'],
    ['guest', ''],
  ])('when another role owns public, the error gives %s the cure', async (role, clause) => {
    await asSuperuser(`CREATE ROLE ${role} LOGIN PASSWORD '${PASSWORD}'`);
    await asSuperuser(`CREATE DATABASE ${role} ${clause}`);
    await asSuperuser('ALTER SCHEMA public OWNER TO admin', role);
    const settings = { databaseUrl: urlOf(role, role) };
    const { message } = await open(settings).catch((error) => error);
    expect(message).toContain('another role owns its schema "public"');

    await asSuperuser(/GRANT.*/.exec(message)[0], role);
    await (await open(settings)).close();
  });
});
