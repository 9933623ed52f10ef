import { Controller, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { ChangeLog } from '../changes/change-log.js';
import { allPages } from '../http/cursor.js';
import { Endpoint, Validated, type Input } from '../http/endpoint.js';
import { Exporter } from '../http/exporter.js';
import { call as callSchema } from '../schemas/index.js';
import { CallReader } from './call-reader.js';

@Controller()
export class CallsController {
  constructor(
    private readonly calls: CallReader,
    private readonly changes: ChangeLog,
    private readonly exporter: Exporter,
  ) {}

  @Endpoint('listCalls')
  async list(
    @Validated() { operator, query, signal }: Input<'listCalls'>,
    @Res({ passthrough: true }) reply: FastifyReply,
  ) {
    await this.calls.requireKnown(query, signal);
    if (query.format === 'json') {
      const page = await this.calls.page(query, signal);
      await this.changes.recordRead(operator, 'calls.list', query);
      return page;
    }
    await this.changes.recordRead(operator, 'calls.export', query);
    return this.exporter.stream(reply, {
      name: 'calls',
      format: query.format,
      columns: Object.keys(callSchema.shape),
      batches: allPages((paging) => this.calls.page({ ...query, ...paging }, signal), query.cursor),
    });
  }
}
