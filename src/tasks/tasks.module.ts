import { Module } from '@nestjs/common';
import { CatalogModule } from '../catalog/catalog.js';
import { PlatformModule } from '../platform/platform.module.js';
import { TaskLists } from './task-lists.js';
import { TaskStore } from './task-store.js';
import { TaskTable } from './task-table.js';

@Module({
  imports: [PlatformModule, CatalogModule],
  providers: [TaskLists, TaskStore, TaskTable],
  exports: [TaskLists, TaskStore, TaskTable],
})
export class TasksModule {}
