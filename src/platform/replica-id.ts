import { randomUUID } from 'node:crypto';

/** Names this process in the database: in `replicas`, and in the calls that it runs. */
export const REPLICA_ID = randomUUID();
