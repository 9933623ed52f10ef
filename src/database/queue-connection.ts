import { createPostgresBackend, setDefaultBackendFactory, type ConnectionOptions } from 'bullmq';
import type { Database } from './database.js';

/**
 * The options that put a BullMQ Queue or Worker on this database, whose BullMQ schema openDatabase
 * has migrated. With Nest: `BullModule.forRoot(queueOptions(database))`. Give each Queue and Worker
 * an `error` listener, and close them before the database.
 */
export function queueOptions(database: Database): { connection: ConnectionOptions } {
  // @nestjs/bullmq cannot pass a backend to the queues that it creates.
  setDefaultBackendFactory(createPostgresBackend);
  // Given settings and not a pool, BullMQ would open a client whose close waits on a frozen server.
  return { connection: database.queuePool };
}
