// The folders that `{caller.folder}` stands for: one for each account, in this replica's data folder.
// - The database has the time of each account's last erasure, and a file beside the account's
//   folder has that of the last one carried out here. So a replica that was down catches up.
// - A folder's processes are ended before it is emptied, so that none can write its content back.
// - A call checks for an erasure first, so it never reads erased content or loses what it writes.

import { Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync } from 'node:fs';
import { readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Database } from '../../../platform/database/database.js';
import { fromStored, toStored } from '../../../platform/database/stored-text.js';
import { Environment } from '../../../platform/environment.js';
import { Poller } from '../../../platform/poller.js';
import { Log } from '../../../platform/telemetry/log.js';
import { OutageLog } from '../../../platform/telemetry/outage-log.js';

const POLL_MS = 1000;
const PRIVATE = { recursive: true, mode: 0o700 };

/** A process that was given an account's folder. */
export interface FolderUser {
  readonly account: string;
  readonly gone: Promise<void>;
  end(): void;
}

/** A digest is a safe name for any id, even on a file system that ignores case. */
export function folderNameOf(account: string): string {
  return createHash('sha256').update(toStored(account)).digest('hex').slice(0, 32);
}

async function remove(folder: string): Promise<void> {
  const attempt = () => rm(folder, { recursive: true, force: true });
  try {
    await attempt();
  } catch {
    // Some programs make their folders read-only.
    await promisify(execFile)('chmod', ['-R', 'u+rwX', folder]);
    await attempt();
  }
}

@Injectable()
export class CallerFolders implements OnApplicationBootstrap, OnModuleDestroy {
  private readonly root: string;
  private readonly poller: Poller;
  private readonly users = new Set<FolderUser>();
  /** By account: the time of the last erasure that is known to be carried out. */
  private readonly erasedAt = new Map<string, number>();
  private readonly emptying = new Map<string, Promise<void>>();

  constructor(
    private readonly database: Database,
    { dataDir }: Environment,
    log: Log,
  ) {
    this.root = join(dataDir, 'callers');
    this.poller = new Poller({
      poll: () => this.poll(),
      pauseMs: POLL_MS,
      outageLog: new OutageLog(log, {
        warning: "Erased accounts' folders cannot be checked or emptied",
      }),
    });
  }

  onApplicationBootstrap(): void {
    if (existsSync(this.root)) this.poller.start();
  }

  onModuleDestroy(): Promise<void> {
    return this.poller.stop();
  }

  /** Empties the account's folder here, and has every other replica empty its own. */
  async erase(account: string): Promise<void> {
    await this.database.adminPrisma.$executeRaw`
      INSERT INTO folder_erasures AS old (account, erased_at) VALUES (${toStored(account)}, now())
      ON CONFLICT (account)
      DO UPDATE SET erased_at = greatest(now(), old.erased_at + interval '1 millisecond')`;
    if (existsSync(this.root)) await this.catchUp(account);
  }

  /** Carries out an erasure that the poller has not seen yet. A call does this before `open`. */
  async catchUp(account: string): Promise<void> {
    const [erasure] = await this.database.prisma.$queryRaw<{ at: Date }[]>`
      SELECT erased_at AS at FROM folder_erasures WHERE account = ${toStored(account)}`;
    if (erasure) await this.carryOut(account, erasure.at.getTime());
  }

  /** The path of the account's folder, which is made if need be. Undefined while it is emptied. */
  open(account: string): string | undefined {
    if (this.emptying.has(account)) return undefined;
    const folder = this.pathOf(account);
    mkdirSync(folder, PRIVATE);
    this.poller.start();
    return folder;
  }

  /** Registers a process, so that an erasure ends it. */
  register(user: FolderUser): void {
    this.users.add(user);
    void user.gone.then(() => this.users.delete(user));
  }

  /** At the start: removes each folder that was made before the time given for its name. */
  async removeOlder(timeFor: (name: string) => number | undefined): Promise<void> {
    for (const name of existsSync(this.root) ? await readdir(this.root) : []) {
      const [folder, time] = [join(this.root, name), timeFor(name)];
      if (time && (await stat(folder)).birthtimeMs < time) await remove(folder);
    }
  }

  private pathOf(account: string): string {
    return join(this.root, folderNameOf(account));
  }

  private async poll(): Promise<void> {
    const erasures = await this.database.controlPrisma.$queryRaw<{ account: string; at: Date }[]>`
      SELECT account, erased_at AS at FROM folder_erasures`;
    // One folder's failure must not stop the others from being emptied.
    const failures: unknown[] = [];
    for (const { account, at } of erasures) {
      await this.carryOut(fromStored(account), at.getTime()).catch((error) => failures.push(error));
    }
    if (failures.length > 0) throw failures[0];
  }

  private async carryOut(account: string, at: number): Promise<void> {
    while ((this.erasedAt.get(account) ?? 0) < at) {
      if (!this.emptying.has(account)) {
        const work = this.empty(account, at).finally(() => this.emptying.delete(account));
        this.emptying.set(account, work);
      }
      await this.emptying.get(account);
    }
  }

  private async empty(account: string, at: number): Promise<void> {
    const folder = this.pathOf(account);
    const record = `${folder}.erased`;
    const users = [...this.users].filter((user) => user.account === account);
    for (const user of users) user.end();
    await Promise.all(users.map(({ gone }) => gone));

    const isRecorded = Number(await readFile(record, 'utf8').catch(() => 0)) >= at;
    // A replica with the same data folder may have emptied it while these processes still ran.
    if (!isRecorded || users.length > 0) {
      const existed = existsSync(folder);
      await remove(folder);
      mkdirSync(existed ? folder : this.root, PRIVATE);
      await writeFile(record, String(at), { mode: 0o600, flush: true });
    }
    this.erasedAt.set(account, at);
  }
}
