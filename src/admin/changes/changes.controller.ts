import { Controller, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { allPages } from '../http/cursor.js';
import { Endpoint, Validated, type Input } from '../http/endpoint.js';
import { Exporter } from '../http/exporter.js';
import { change as changeSchema } from '../schemas/index.js';
import { ChangeLog } from './change-log.js';

@Controller()
export class ChangesController {
  constructor(
    private readonly changes: ChangeLog,
    private readonly exporter: Exporter,
  ) {}

  @Endpoint('listChanges')
  async list(
    @Validated() { operator, query }: Input<'listChanges'>,
    @Res({ passthrough: true }) reply: FastifyReply,
  ) {
    if (query.format === 'json') return this.changes.page(query);
    await this.changes.recordRead(operator, 'changes.export', query);
    return this.exporter.stream(reply, {
      name: 'changes',
      format: query.format,
      columns: Object.keys(changeSchema.shape),
      batches: allPages((paging) => this.changes.page({ ...query, ...paging }), query.cursor),
    });
  }
}
