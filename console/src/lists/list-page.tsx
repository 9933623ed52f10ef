// A whole page for one of the admin API's lists: its filters, table, paging and exports.

import { Button } from '@mantine/core';
import { keepPreviousData, useQuery } from '@tanstack/react-query';
import { Fragment, useState, type ReactNode } from 'react';
import { api } from '../api/client';
import { useRecordedOptions } from '../api/queries';
import { Page } from '../components/layout';
import type { Column } from '../components/table';
import type { ListRoute, Page as PageOf, Query, Reply } from '../contract';
import { ExportMenu, listExports, type Export } from './export-menu';
import {
  ChoiceFilter,
  FilterBar,
  SearchFilter,
  TextFilter,
  useFilters,
  type Choice,
  type Filters,
} from './filters';
import { PagedList, RefreshButton } from './paged-list';
import { PeriodFilter } from './period-filter';

type Values = Filters['values'];
type Item<Route extends ListRoute> = Reply<Route>['items'][number];

interface Field<Name> {
  /** The query parameter. `q` is the search field. */
  name: Name;
  label?: string;
  /** Makes it a drop-down list rather than a text field. */
  choices?: readonly (Choice | string)[];
  placeholder?: string;
  width?: number | string;
  /** Applies as it is typed. Not for a list whose reads are recorded. */
  live?: boolean;
  /** Hides it until it has a value. With `'more'`, the button "More filters" shows it too. */
  hidden?: true | 'more';
}

/** `'period'` stands for the parameters `from` and `to`. */
export type FilterField<Route extends ListRoute> = Field<keyof Query<Route> & string> | 'period';

function FilterInput({ field, filters }: { field: Field<string> | 'period'; filters: Filters }) {
  if (field === 'period') return <PeriodFilter filters={filters} />;
  const { name, label = name, choices, placeholder = 'Exact id', width = 160, live } = field;
  if (choices)
    return <ChoiceFilter {...{ filters, name, label, choices }} placeholder={field.placeholder} />;
  const text = { filters, placeholder, live, w: width };
  return name === 'q' ? (
    <SearchFilter {...text} />
  ) : (
    <TextFilter {...text} name={name} label={label} />
  );
}

function FilterInputs({
  fields,
  filters,
}: {
  fields: (Field<string> | 'period')[];
  filters: Filters;
}) {
  const [wantsMore, setWantsMore] = useState(false);
  const hidden = fields.filter((field) => field !== 'period').filter((field) => field.hidden);
  const more = hidden.filter((field) => field.hidden === 'more');
  if (!wantsMore && more.some(({ name }) => filters.values[name])) setWantsMore(true);
  const isShown = (field: Field<string>) =>
    !field.hidden || filters.values[field.name] || (field.hidden === 'more' && wantsMore);
  return (
    <FilterBar filters={filters}>
      {fields.map(
        (field, index) =>
          (field === 'period' || isShown(field)) && (
            <FilterInput key={index} field={field} filters={filters} />
          ),
      )}
      {more.length > 0 && !wantsMore && (
        <Button variant="subtle" px="xs" onClick={() => setWantsMore(true)}>
          More filters
        </Button>
      )}
    </FilterBar>
  );
}

interface ListPageProps<Route extends ListRoute> {
  route: Route;
  /** In lower case, it also names the exports. */
  title: string;
  about: string;
  /** What is listed, in the plural. Default: the title. */
  noun?: string;
  whenEmpty: ReactNode;
  /** A function gets the list's reply, once there is one, and must always name the same fields. */
  filters: FilterField<Route>[] | ((page?: Reply<Route>) => FilterField<Route>[]);
  columns: Column[];
  row: (item: Item<Route>, values: Values) => ReactNode;
  limit?: number;
  /** How often to read again. Leave it out if reads are recorded: the page gets a Refresh button. */
  refreshMs?: number;
  /** For what callers wrote, which is not kept for Back since it may be erased meanwhile. */
  isContent?: boolean;
  /** Replaces the plain call of the route. */
  read?: (query: Query<Route>, signal: AbortSignal) => Promise<Reply<Route>>;
  /** Buttons to show before the page's own. */
  actions?: ReactNode;
  moreExports?: (values: Values) => Export[];
  /** Shown above the filters. It stays during a search, so that the field does not jump. */
  summary?: (page: Reply<Route>) => ReactNode;
  /** Whether the list is newest first. Default: unless it is sorted. */
  isByTime?: boolean;
  /** Shown between the filters and the table. */
  children?: (filters: Filters, page: Reply<Route> | undefined) => ReactNode;
}

export function ListPage<Route extends ListRoute>(props: ListPageProps<Route>) {
  const { route, title, refreshMs, limit } = props;
  const { read = (query, signal) => api.call(route, { query, signal }) } = props;
  const name = title.toLowerCase();
  const fieldsFor = (page?: Reply<Route>) =>
    typeof props.filters === 'function' ? props.filters(page) : props.filters;
  const filters = useFilters<string>(
    fieldsFor().flatMap((field) => (field === 'period' ? ['from', 'to'] : field.name)),
  );
  const { values, cursor } = filters;
  const wanted = { ...values, cursor, limit } as Query<Route>;
  const recorded = useRecordedOptions([route, wanted], props.isContent);
  const query = useQuery({
    ...(refreshMs ? { queryKey: [route, wanted], refetchInterval: refreshMs } : recorded),
    queryFn: async ({ signal }) => (await read(wanted, signal)) as PageOf<Item<Route>>,
    placeholderData: props.summary && keepPreviousData,
  });
  const page = query.data as Reply<Route> | undefined;
  const exports = [...listExports(route, name, values), ...(props.moreExports?.(values) ?? [])];
  const actions = (
    <>
      {props.actions}
      {!refreshMs && <RefreshButton query={query} />}
      <ExportMenu exports={exports} />
    </>
  );
  return (
    <Page title={title} about={props.about} actions={actions}>
      {page && props.summary?.(page)}
      <FilterInputs fields={fieldsFor(page)} filters={filters} />
      {props.children?.(filters, page)}
      <PagedList
        query={query}
        filters={filters}
        noun={props.noun ?? name}
        whenEmpty={props.whenEmpty}
        columns={props.columns}
        isByTime={props.isByTime ?? !values.sort}
        row={(item, index) => (
          <Fragment key={'id' in item ? item.id : index}>{props.row(item, values)}</Fragment>
        )}
      />
    </Page>
  );
}
