import { Box, Progress, Table, type TableTdProps } from '@mantine/core';
import type { MouseEvent, PropsWithChildren } from 'react';
import { useNavigate } from 'react-router';
import { formatShare } from '../contract';

export interface Column {
  label: string;
  width?: number | string;
  isFigure?: boolean;
}

export function figures(label: string, width: number): Column {
  return { label, width, isFigure: true };
}

interface DataTableProps {
  columns: Column[];
  isDense?: boolean;
}

/** In a narrow window a table scrolls sideways, since squeezing it would hide whole columns. */
export function Sideways({ minWidth, children }: PropsWithChildren<{ minWidth: number }>) {
  return (
    <Box className="sideways" style={{ '--min-width': `${minWidth}px` }}>
      {children}
    </Box>
  );
}

/** The least room for a column that has no width in pixels. */
const FLEXIBLE_COLUMN = 170;

export function DataTable({ columns, isDense, children }: PropsWithChildren<DataTableProps>) {
  const minWidth = columns
    .map(({ width }) => (typeof width === 'number' ? width : FLEXIBLE_COLUMN))
    .reduce((sum, width) => sum + width, 0);
  return (
    <Sideways minWidth={minWidth}>
      <Table verticalSpacing={isDense ? 5 : undefined} horizontalSpacing={isDense ? 6 : undefined}>
        <Table.Thead>
          <Table.Tr>
            {columns.map(({ label, width, isFigure }) => (
              <Table.Th key={label} w={width} className={isFigure ? 'figure' : undefined}>
                {label}
              </Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>{children}</Table.Tbody>
      </Table>
    </Sideways>
  );
}

/** A row that can be clicked anywhere. It must also hold a real link, for keyboard users. */
export function LinkRow({ to, children }: PropsWithChildren<{ to?: string }>) {
  const navigate = useNavigate();
  if (to === undefined) return <Table.Tr>{children}</Table.Tr>;
  const follow = ({ target }: MouseEvent) => {
    const isSelecting = getSelection()?.type === 'Range';
    if (!isSelecting && !(target as Element).closest('a, button')) void navigate(to);
  };
  return (
    <Table.Tr className="link-row" onClick={follow}>
      {children}
    </Table.Tr>
  );
}

export function FigureCell(props: TableTdProps) {
  return <Table.Td className="figure" {...props} />;
}

interface ShareCellProps extends Pick<TableTdProps, 'py'> {
  part: number;
  whole: number;
  color?: string;
}

/** A percentage, over a thin bar. */
export function ShareCell({ part, whole, color = 'indigo.5', py }: ShareCellProps) {
  return (
    <FigureCell py={py}>
      {formatShare(part, whole)}
      <Progress aria-hidden size={3} color={color} value={whole && (100 * part) / whole} />
    </FigureCell>
  );
}
