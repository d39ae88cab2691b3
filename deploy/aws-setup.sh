#!/bin/bash
# Makes what cluster.yaml needs in an AWS account, and prints the two ids to put in that file.
# Read docs/how-to/cluster.md first. Run it once, with the public IP address from which you will connect
# and a name for a new bucket:
#   bash deploy/aws-setup.sh YOUR_ADDRESS YOUR_BUCKET
set -eu
address=${1:?give the public IP address from which you will connect}
bucket=${2:?give a name for the new bucket}
region=us-west-2 prefix=results cluster=cct-sweep
export AWS_REGION=$region AWS_DEFAULT_REGION=$region AWS_PAGER=

account=$(aws sts get-caller-identity --query Account --output text)
image=$(aws ssm get-parameter --query Parameter.Value --output text \
  --name /aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id)

# The bucket comes first, so that nothing is left behind if its name is taken.
aws s3api create-bucket --bucket "$bucket" --create-bucket-configuration LocationConstraint=$region
aws s3api put-public-access-block --bucket "$bucket" --public-access-block-configuration \
  BlockPublicAcls=true,IgnorePublicAcls=true,BlockPublicPolicy=true,RestrictPublicBuckets=true
# A node that dies in mid-upload leaves parts that no listing of objects shows, and that are charged for.
aws s3api put-bucket-lifecycle-configuration --bucket "$bucket" --lifecycle-configuration '{"Rules": [
  {"ID": "broken-uploads", "Status": "Enabled", "Filter": {"Prefix": ""},
   "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1}}]}'

# The nodes may reach one another, and only you may reach them, by SSH.
group=$(aws ec2 create-security-group --group-name $cluster --description $cluster --query GroupId --output text)
aws ec2 authorize-security-group-ingress --group-id "$group" --protocol all --source-group "$group"
aws ec2 authorize-security-group-ingress --group-id "$group" --protocol tcp --port 22 --cidr "$address/32"

# This fails if the account has the role already, which does no harm.
aws iam create-service-linked-role --aws-service-name spot.amazonaws.com || true

# Every node may use the one prefix. GetObject and PutObject also cover copies and multipart uploads.
for role in $cluster-head $cluster-worker; do
  aws iam create-role --role-name $role --assume-role-policy-document '{"Version": "2012-10-17", "Statement": [
    {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}]}'
  aws iam put-role-policy --role-name $role --policy-name results --policy-document '{"Version": "2012-10-17",
    "Statement": [
    {"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"],
     "Resource": "arn:aws:s3:::'"$bucket/$prefix"'/*"},
    {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": "arn:aws:s3:::'"$bucket"'",
     "Condition": {"StringLike": {"s3:prefix": "'$prefix'/*"}}}]}'
  aws iam create-instance-profile --instance-profile-name $role
  aws iam add-role-to-instance-profile --instance-profile-name $role --role-name $role
done

# The head's autoscaler may start, tag and end the instances that bear this cluster's name, and give them
# the workers' role alone. A launch also names an image, a subnet and so on, which bear no such tag.
instances="arn:aws:ec2:$region:$account:instance/*"
aws iam put-role-policy --role-name $cluster-head --policy-name scale --policy-document '{"Version": "2012-10-17",
  "Statement": [
  {"Effect": "Allow", "Action": ["ec2:Describe*"], "Resource": "*"},
  {"Effect": "Allow", "Action": ["ec2:RunInstances"], "NotResource": "arn:aws:ec2:*:*:instance/*"},
  {"Effect": "Allow", "Action": ["ec2:RunInstances"], "Resource": "'"$instances"'",
   "Condition": {"StringEquals": {"aws:RequestTag/ray-cluster-name": "'$cluster'"}}},
  {"Effect": "Allow", "Action": ["ec2:CreateTags"], "Resource": "'"$instances"'",
   "Condition": {"StringEquals": {"ec2:CreateAction": "RunInstances"}}},
  {"Effect": "Allow", "Action": ["ec2:CreateTags", "ec2:TerminateInstances"], "Resource": "'"$instances"'",
   "Condition": {"StringEquals": {"aws:ResourceTag/ray-cluster-name": "'$cluster'"}}},
  {"Effect": "Allow", "Action": ["iam:PassRole"], "Resource": "arn:aws:iam::'"$account:role/$cluster-worker"'",
   "Condition": {"StringEquals": {"iam:PassedToService": "ec2.amazonaws.com"}}}]}'

echo "In cluster.yaml, put $group for sg-REPLACE and $image for ami-REPLACE."
echo "Give each study a folder of its own, as in --out s3://$bucket/$prefix/my-study"
