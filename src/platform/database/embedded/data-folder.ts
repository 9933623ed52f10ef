// What the embedded database keeps in the data folder, which may hold the user's own files too.
// Nothing here deletes, or changes the mode of, anything that Ostiary did not make.
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { prepareDataDir } from '../../environment.js';
import { UserError } from '../../errors.js';

/** The major version of the pinned PGlite. It is part of the data folder's format. */
export const POSTGRES_VERSION = '19';

export const SOCKET_PORT = 5432;
const SOCKET_NAME = `.s.PGSQL.${SOCKET_PORT}`;
// The system's limit is 104 bytes on macOS and 108 on Linux.
const LONGEST_SOCKET_PATH = 100;
// Not TMPDIR, which may itself be too long.
const SHORT_PARENT = '/tmp';

// The package has no types.
const { tryLock } = createRequire(import.meta.url)('fs-native-extensions') as {
  tryLock: (descriptor: number) => boolean;
};

export const clusterFolder = (dataDir: string): string => join(dataDir, 'postgres');

/** The file that says that `ostiary move` has copied this database to a server. */
export const movedMarker = (dataDir: string): string => join(clusterFolder(dataDir), 'MOVED');

/**
 * Returns the function that unlocks the folder. The kernel keeps the lock, so it ends with the
 * process and the file that remains means nothing.
 */
export function lockFolder(dataDir: string): () => void {
  let descriptor: number;
  try {
    prepareDataDir(dataDir);
    descriptor = fs.openSync(join(dataDir, 'lock'), 'a', 0o600);
    if (tryLock(descriptor)) return () => fs.closeSync(descriptor);
  } catch (error) {
    throw new UserError(`Cannot use the data folder ${dataDir}: ${(error as Error).message}`);
  }
  fs.closeSync(descriptor);
  throw new UserError(
    `The data folder ${dataDir} is in use by another Ostiary process. ` +
      'Stop that one, or set OSTIARY_DATA_DIR to another folder.',
  );
}

/** Refuses a database that is stale, or that this engine would misread or overwrite. */
export function checkCluster(dataDir: string): void {
  const folder = clusterFolder(dataDir);
  if (!fs.existsSync(folder)) return;
  if (fs.existsSync(movedMarker(dataDir))) {
    throw new UserError(
      `The database in ${dataDir} was moved to a server, so its tasks and used quota are out of ` +
        'date. Run `ostiary serve` with DATABASE_URL. To go back to this copy on purpose, ' +
        `without what the server has recorded since, delete ${movedMarker(dataDir)}.`,
    );
  }
  const versionFile = join(folder, 'PG_VERSION');
  if (!fs.existsSync(versionFile)) {
    throw new UserError(
      `${folder} is not a whole database: it has no PG_VERSION file. ` +
        'Restore it from a backup, or set OSTIARY_DATA_DIR to another folder.',
    );
  }
  const version = fs.readFileSync(versionFile, 'utf8').trim();
  if (version !== POSTGRES_VERSION) {
    throw new UserError(
      `The database in ${dataDir} was written by PostgreSQL ${version}, and this release embeds ` +
        `PostgreSQL ${POSTGRES_VERSION}. Use the release that wrote it, whose \`ostiary move\` ` +
        'can copy it to a server.',
    );
  }
}

/** Chooses a socket path that only its owner can reach. The caller holds the data folder's lock. */
export function placeSocket(dataDir: string) {
  const cluster = clusterFolder(dataDir);
  const fits = Buffer.byteLength(join(cluster, SOCKET_NAME)) <= LONGEST_SOCKET_PATH;
  const folder = fits ? cluster : createShortFolder(dataDir);
  const path = join(folder, SOCKET_NAME);
  // A killed process leaves its socket behind.
  fs.rmSync(path, { force: true });
  return { folder, path, remove: () => removeTree(fits ? path : folder) };
}

// The name's random end keeps other users from taking it first; its start finds what a killed
// process left behind.
function createShortFolder(dataDir: string): string {
  const digest = createHash('sha256').update(fs.realpathSync(dataDir)).digest('hex');
  const prefix = `ostiary-${digest.slice(0, 16)}-`;
  for (const name of fs.readdirSync(SHORT_PARENT)) {
    const path = join(SHORT_PARENT, name);
    if (name.startsWith(prefix) && fs.lstatSync(path).uid === process.getuid?.()) removeTree(path);
  }
  return fs.mkdtempSync(join(SHORT_PARENT, prefix));
}

function removeTree(path: string): void {
  fs.rmSync(path, { recursive: true, force: true });
}
