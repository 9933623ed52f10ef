import { Controller } from '@nestjs/common';
import { Audit } from '../../admin/audit.js';
import { KeyEditor } from '../../admin/key-editor.js';
import { apiKey } from '../../contract/schemas/index.js';
import { Endpoint, Validated, type Input } from './endpoint.js';
import { columnsOf, Exporter } from './exporter.js';

@Controller()
export class KeysController {
  constructor(
    private readonly editor: KeyEditor,
    private readonly audit: Audit,
    private readonly exporter: Exporter,
  ) {}

  @Endpoint('listKeys')
  async list(@Validated() input: Input<'listKeys'>) {
    return this.exporter.list(input, columnsOf(apiKey), await this.audit.keys(input));
  }

  @Endpoint('createKey')
  create(@Validated() { operator, body }: Input<'createKey'>) {
    return this.editor.create(operator, body);
  }

  @Endpoint('rotateKey')
  rotate(@Validated() { operator, params, body }: Input<'rotateKey'>) {
    return this.editor.rotate(operator, params.id, body);
  }

  @Endpoint('revokeKey')
  revoke(@Validated() { operator, params, query }: Input<'revokeKey'>) {
    return this.editor.revoke(operator, params.id, query.reason);
  }
}
