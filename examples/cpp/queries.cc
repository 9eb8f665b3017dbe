// Reduces an array on the server at $GPUREDUCE_SERVER, and then a slice of it as a dataset.

#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/client.h"
#include "kernels/api/status.h"

using gpureduce::DType;
using gpureduce::Statistic;

absl::Status Run() {
  GPUREDUCE_ASSIGN_OR_RETURN(const auto client, gpureduce::Client::Create());

  const std::vector<float> values = {1, 2, 3, 4, 5, 6};
  const auto bytes = std::as_bytes(std::span(values));
  const gpureduce::Reduction row_means{
      .dtype = DType::kFloat32, .shape = {2, 3}, .statistics = {Statistic::kMean}, .axis = {1}};
  GPUREDUCE_ASSIGN_OR_RETURN(const auto means, client->Reduce(row_means, bytes));
  std::cout << "mean " << means.Find(Statistic::kMean)->At<double>(1) << '\n';  // 5

  const std::string years = {0, 2};  // The bytes of two uint8 values
  const gpureduce::Reduction column_trends{
      .dtype = DType::kFloat32,
      .shape = {2, 3},
      .statistics = {Statistic::kSlope, Statistic::kIntercept},
      .axis = {0},
      .other = gpureduce::Operand{.dtype = DType::kUint8, .data = years}};
  GPUREDUCE_ASSIGN_OR_RETURN(const auto trends, client->Reduce(column_trends, bytes));
  std::cout << "slope " << trends.Find(Statistic::kSlope)->At<double>(0) << '\n';  // 1.5

  const gpureduce::Upload upload{
      .name = "queries-example", .dtype = DType::kFloat32, .shape = {-1, 3}};
  GPUREDUCE_ASSIGN_OR_RETURN(const auto table, client->Put(upload, bytes));
  const auto slice = table.Slice({1, gpureduce::Dataset::Range{.step = 2}});  // table[1, ::2]
  GPUREDUCE_ASSIGN_OR_RETURN(const auto sum,
                             client->Reduce({.statistics = {Statistic::kSum}}, slice));
  std::cout << "sum " << sum.Find(Statistic::kSum)->At<double>() << '\n';  // 10
  return client->Drop(table.name);
}

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
